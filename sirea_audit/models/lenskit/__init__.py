"""An adapter for your own LensKit pipeline."""

from typing import TYPE_CHECKING

from sirea_audit.models.lenskit.adapter import from_lenskit
from sirea_audit.runtime.extras import lazy_export

if TYPE_CHECKING:
    from sirea_audit.papers.classical.algorithms import Classical
else:
    __getattr__ = lazy_export(__name__, "Classical", "sirea_audit.papers.classical.algorithms")

__all__ = ["Classical", "from_lenskit"]
