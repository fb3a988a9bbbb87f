import shutil
from pathlib import Path

import pytest

from sirea_audit.outcomes.lists import ranks


@pytest.mark.parametrize(
    ("file", "outdates"),
    [
        ("metrics/ranking.py", True),
        ("models/checked.py", True),
        ("models/answers.py", True),
        ("version.py", True),
        ("models/chat/titles.py", False),
        ("metrics/exposure.py", False),
    ],
)
def test_only_a_change_to_code_that_ranks_outdates_the_cached_ranks(file, outdates, tmp_path, monkeypatch):
    package = Path(ranks.__file__).parents[2]
    shutil.copytree(package, tmp_path, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
    monkeypatch.setattr(ranks, "__file__", str(tmp_path / "outcomes/lists/ranks.py"))
    before = ranks.code_version.__wrapped__()
    (tmp_path / file).write_text("changed = True")
    assert (ranks.code_version.__wrapped__() != before) == outdates
