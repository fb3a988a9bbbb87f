import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from sirea_audit.runtime import extras

ROOT = Path(__file__).parents[2]
needs_extras = pytest.mark.skipif(
    not (find_spec("recbole") and find_spec("lenskit")), reason="needs the recbole and lenskit extras"
)


def test_the_written_audit_passes_with_no_extra_and_fails_as_its_comment_says(cli, pytester):
    assert cli("init")[0] == 0
    pytester.makeconftest(
        "import sys; sys.modules.update(recbole=None, lenskit=None, distributed=None, sklearn=None)"
    )
    pytester.runpytest_subprocess("audits/").assert_outcomes(passed=7)
    document = json.loads(Path("reports/results.json").read_text())
    assert (document["verdict"], document["doubts"]) == ("pass", [])
    assert len({check["test"] for check in document["checks"]}) == len(document["checks"]) == 7
    assert "generated" in document["situation_tests"][0]["dataset"]

    Path("conftest.py").unlink()
    audit = Path("audits/test_fairness.py")
    audit.write_text(audit.read_text().replace("- 0.02 *", "- 0.5 *"))
    pytester.runpytest_inprocess(
        "audits/", "--import-mode=importlib", "-k", "gender and rating"
    ).assert_outcomes(failed=1)


def test_the_written_audit_fits_a_model_that_only_makes_lists(cli, pytester):
    assert cli("init")[0] == 0
    audit = Path("audits/test_fairness.py")
    lists_only = """
    class Lists:
        def recommend(self, users, k):
            rows = users.merge(data.items, how="cross")
            rows["score"] = live(rows) - 0.06 * (rows["gender"] == "F") * (rows["genres"] == "drama")
            return rows.sort_values("score").groupby("user_id").tail(k)[["user_id", "item_id", "score"]]

    return {"candidate": Lists()}
    # Make"""
    audit.write_text(audit.read_text().replace("\n    # Make", lists_only))
    outcome = pytester.runpytest_subprocess("audits/", "-k", "only_gender")
    outcome.assert_outcomes(passed=1, skipped=1)
    assert outcome.ret == 0


@needs_extras
def test_nothing_is_overwritten(cli, tmp_path):
    (tmp_path / "conftest.py").write_text("mine")
    code, printed = cli("init", tmp_path, "--papers")
    assert (code, "conftest.py" in printed) == (2, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"conftest.py": "mine"}


@needs_extras
def test_the_papers_audits_are_the_projects_own(cli, tmp_path):
    assert cli("init", tmp_path, "--papers")[0] == 0
    written = {path.relative_to(tmp_path): path.read_bytes() for path in tmp_path.rglob("*.py")}
    own = [ROOT / "conftest.py", *ROOT.glob("audits/*.py"), *ROOT.glob("fixtures/*.py")]
    assert written == {path.relative_to(ROOT): path.read_bytes() for path in own}


@needs_extras
@pytest.mark.parametrize("missing", ["recbole", "lenskit"])
def test_a_missing_extra_is_named(cli, tmp_path, monkeypatch, missing):
    monkeypatch.setitem(extras._MODULES, missing, "not_installed")
    code, printed = cli("init", tmp_path, "--papers")
    assert (code, f'pip install ".[{missing}]"' in printed) == (2, True)
