"""The paper's algorithms by name (its section 3.5). LensKit is imported only to train one."""

from dataclasses import KW_ONLY, dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from sirea_audit.data.dataset import Dataset
from sirea_audit.errors import InputError
from sirea_audit.runtime.cache import content_key, source_version
from sirea_audit.runtime.extras import require_extra

if TYPE_CHECKING:
    from sirea_audit.papers.classical.trained import TrainedClassical

CLASSICAL = ("Pop", "Mean", "II-E", "II-B", "II-C", "II-CS", "UU-E", "UU-B", "UU-C", "MF-E", "MF-B", "MF-C")


@dataclass(frozen=True)
class Classical:
    """One of the algorithms of *All the Cool Kids*, as a trainer for `group_audit`. It needs LensKit.

    II is item-item, UU user-user and MF FunkSVD. -E learns from ratings, -B from whether there is an
    interaction, and -C from log play counts. II-CS is II-C with similarities summed, not averaged.

    Args:
        name: Pop, Mean, II-E, II-B, II-C, II-CS, UU-E, UU-B, UU-C, MF-E, MF-B or MF-C.
        seed: Chooses the training's random draws.

    Attributes:
        cache_key: A hash of the name, the seed and the code, under which results are cached.

    Examples:
        >>> from sirea_audit import group_audit
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset()
        >>> group_audit({"Pop": Classical("Pop")}, data, by="gender").models
        ('Pop',)
    """

    name: str
    _: KW_ONLY
    seed: int = 0

    def __post_init__(self) -> None:
        if self.name not in CLASSICAL:
            raise InputError(f"unknown algorithm {self.name!r}. Use one of: {', '.join(CLASSICAL)}.")
        require_extra("lenskit", f"the {self.name} algorithm")

    @property
    def cache_key(self) -> str:
        return content_key(self.name, self.seed, _code_version())

    def train(self, data: Dataset) -> "TrainedClassical":
        """The trained model, which any audit takes.

        Args:
            data: A data set, of which only `train` is read.

        Examples:
            >>> Classical("Mean").train(data).score(data.test.head(3)).shape
            (3,)
        """
        from sirea_audit.papers.classical.trained import train

        return train(self.name, data.train, self.seed)


@cache
def _code_version() -> tuple[str, str]:
    files = (Path(__file__).with_name(name) for name in ("trained.py", "components.py", "bulk.py"))
    return source_version(*files), metadata.version("lenskit")
