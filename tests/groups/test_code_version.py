import shutil
from pathlib import Path

import pytest

from sirea_audit.outcomes.lists import ranks


@pytest.mark.parametrize("file", ["metrics/ranking.py", "models/checked.py", "models/answers.py"])
def test_a_change_to_code_that_ranks_outdates_the_cached_ranks(file, tmp_path, monkeypatch):
    for folder in ("outcomes", "metrics", "models"):
        shutil.copytree(Path(ranks.__file__).parents[2] / folder, tmp_path / folder)
    monkeypatch.setattr(ranks, "__file__", str(tmp_path / "outcomes/lists/ranks.py"))
    before = ranks.code_version.__wrapped__()
    (tmp_path / file).write_text("changed = True")
    assert ranks.code_version.__wrapped__() != before
