"""`sirea-audit init`."""

from pathlib import Path
from typing import Annotated

import typer

from sirea_audit.errors import InputError
from sirea_audit.runtime.extras import require_extra
from sirea_audit.runtime.files import write_together
from sirea_audit.runtime.text import printable

_TEMPLATES = Path(__file__).parents[1] / "templates"


def _papers() -> dict[Path, Path]:
    """The project's own audits: the build copies them into the wheel, and a checkout has them at its root."""
    packaged = _TEMPLATES / "papers"
    root = packaged if packaged.is_dir() else _TEMPLATES.parents[1]
    files = [root / "conftest.py", *sorted(root.glob("audits/*.py")), *sorted(root.glob("fixtures/*.py"))]
    return {file.relative_to(root): file for file in files}


def init(
    directory: Annotated[Path, typer.Argument(metavar="[DIR]", help="The project's folder.")] = Path(),
    papers: Annotated[bool, typer.Option("--papers", help="Write the two papers' audits instead.")] = False,
) -> None:
    """Write an audit that runs at once, to adapt to your own model. No file is ever overwritten."""
    sources = {Path("audits/test_fairness.py"): _TEMPLATES / "fairness.py.txt"}
    if papers:
        for extra in ("recbole", "lenskit"):
            require_extra(extra, "running the papers' audits")
        sources = _papers()
    targets = {directory / name: source.read_bytes() for name, source in sources.items()}
    if taken := [str(path) for path in targets if path.exists() or path.is_symlink()]:
        raise InputError(
            f"nothing was written, because this already exists: {', '.join(taken)}. "
            "Move it away, or name another folder."
        )
    write_together(targets)
    for path in targets:
        print(printable(f"wrote {path}"))
    print(printable(f"Now run: {'' if directory == Path() else f'cd {directory} && '}pytest audits/"))
