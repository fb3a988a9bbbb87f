"""`sirea-audit init`."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from sirea_audit.cli.options import option
from sirea_audit.errors import InputError
from sirea_audit.runtime.extras import require_extra
from sirea_audit.runtime.files import write_together
from sirea_audit.runtime.text import printable

_PACKAGE = Path(__file__).parents[1]
_TEMPLATES = _PACKAGE / "templates"
_POLICY = Path("audits/release.fairness.toml")

_of_policy = partial(option, rich_help_panel="With --policy: your own files, in place of generated ones")


@dataclass
class OwnFiles:
    train: Annotated[Path | None, _of_policy("The training interactions.", "FILE")] = None
    test: Annotated[Path | None, _of_policy("The held-out interactions.", "FILE")] = None
    users: Annotated[Path | None, _of_policy("user_id and the users' attributes.", "FILE")] = None
    items: Annotated[Path | None, _of_policy("item_id and the column for --item-groups.", "FILE")] = None
    live: Annotated[Path | None, _of_policy("The lists of the model in service.", "FILE")] = None
    candidate: Annotated[Path | None, _of_policy("The lists of the next release.", "FILE")] = None
    by: Annotated[list[str] | None, _of_policy("Attributes to group by.", "COLUMN[,COLUMN]")] = None
    item_groups: Annotated[str | None, _of_policy("The items' categories.", "COLUMN")] = None


def init(
    directory: Annotated[Path, typer.Argument(metavar="[DIR]", help="The project's folder.")] = Path(),
    *,
    policy: Annotated[bool, option("Write a policy file, which takes no Python.", flag="--policy")] = False,
    papers: Annotated[bool, option("Write the two papers' audits instead.", flag="--papers")] = False,
    own: OwnFiles,
) -> None:
    """Write an audit that runs at once, to adapt to your own model. No file is ever overwritten."""
    has_own_files = own != OwnFiles()
    if (policy and papers) or (has_own_files and not policy):
        raise InputError("your own files go with --policy, and --policy does not go with --papers.")
    contents: dict[Path, str | bytes] = {}
    next_step = "pytest audits/"
    if policy:
        next_step = f"sirea-audit suggest {_POLICY} --live live --out {_POLICY} --force"
        if not has_own_files:
            own, contents = _example(directory)
            next_step += " --allowance 0"
        contents[_POLICY] = _policy(own, directory / _POLICY.parent)
        contents[_POLICY.with_name("fairness.schema.json")] = (
            _PACKAGE / "policy" / "fairness.schema.json"
        ).read_bytes()
    elif papers:
        contents |= _papers()
    else:
        contents[Path("audits/test_fairness.py")] = (_TEMPLATES / "fairness.py.txt").read_bytes()
    targets = {directory / name: content for name, content in contents.items()}
    taken = [str(path) for path in targets if os.path.lexists(path)]
    if taken:
        raise InputError(
            f"nothing was written, because this already exists: {', '.join(taken)}. "
            "Move it away, or name another folder."
        )
    write_together(targets)
    for path in targets:
        print(printable(f"wrote {path}"))
    print(printable(f"Now run: {'' if directory == Path() else f'cd {directory} && '}{next_step}"))


def _papers() -> dict[Path, bytes]:
    """The project's own audits: the build copies them into the wheel, and a checkout has them at its root."""
    for extra in ("recbole", "lenskit"):
        require_extra(extra, "running the papers' audits")
    packaged = _TEMPLATES / "papers"
    root = packaged if packaged.is_dir() else _TEMPLATES.parents[1]
    files = [root / "conftest.py", *sorted(root.glob("audits/*.py")), *sorted(root.glob("fixtures/*.py"))]
    return {file.relative_to(root): file.read_bytes() for file in files}


def _example(directory: Path) -> tuple[OwnFiles, dict[Path, str | bytes]]:
    from sirea_audit.data.example import example_files

    tables = example_files()
    paths = {name: _POLICY.parent / "generated" / f"{name}.csv" for name in tables}
    own = OwnFiles(by=["gender", "age_band"], item_groups="genres")
    vars(own).update({name: directory / path for name, path in paths.items()})
    return own, {paths[name]: table.to_csv(index=False) for name, table in tables.items()}


def _policy(own: OwnFiles, folder: Path) -> str:
    import tomlkit

    missing = [f"--{name}" for name in ("test", "users", "live", "candidate", "by") if not getattr(own, name)]
    if missing:
        raise InputError(f"a policy of your own files also needs {', '.join(missing)}.")
    if (own.items is None) != (own.item_groups is None):
        raise InputError("--items goes together with --item-groups. Give both, or neither.")

    def paths(*names: str) -> str:
        given = {name: getattr(own, name) for name in names if getattr(own, name)}
        return tomlkit.dumps(
            {name: Path(os.path.relpath(path, folder)).as_posix() for name, path in given.items()}
        )

    by = [name.strip() for listed in own.by or () for name in listed.split(",")]
    audit = {"by": by, "item_groups": own.item_groups, "metric": "ndcg@10"}
    return Template((_TEMPLATES / "policy.toml.txt").read_text()).substitute(
        data=paths("train", "test", "users", "items"),
        models=paths("live", "candidate"),
        audit=tomlkit.dumps({key: value for key, value in audit.items() if value}),
        first=tomlkit.item(by[0]).as_string(),
    )
