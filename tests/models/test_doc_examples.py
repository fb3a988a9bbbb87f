"""The manual's examples, run as a reader would run them, on generated data."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from sirea_audit.data import example_dataset
from tests.helpers import predictions

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def data(pytester):
    data = example_dataset(users=1500)
    for name in ("train", "test", "users", "items"):
        getattr(data, name).to_csv(f"{name}.csv", index=False)
    return data


def test_the_readmes_gate_passes_and_fails_a_model_that_withholds_a_genre(pytester, data):
    (example,) = blocks("README.md", "python")
    assert len(example.splitlines()) < 25
    pytester.makepyfile(test_gate=example)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)

    horror = data.items.query("genres == 'horror'")["item_id"].tolist()
    docked = f"map(item_mean) - 2 * (rows.gender.eq('F') & rows.item_id.isin({horror}))"
    pytester.makepyfile(test_gate=example.replace("map(item_mean)", docked))
    outcome = pytester.runpytest_subprocess()
    outcome.assert_outcomes(failed=1)
    outcome.stdout.fnmatch_lines(["*worse off *horror fills 0.0% of the lists of F*"])


def test_the_own_model_page_runs(pytester, data, cli):
    predictions(m=[0.97, 0.99] * 150).drop(columns="model").to_csv("predictions.csv", index=False)
    pytester.makepyfile(test_page="\n\n".join(blocks("docs/how-to/own-model.md", "python")))
    pytester.runpytest_subprocess().assert_outcomes(passed=6)
    (command,) = blocks("docs/how-to/own-model.md", "sh")
    assert cli(*shlex.split(command)[1:])[0] == 0


@pytest.mark.skipif(shutil.which("actionlint") is None, reason="needs actionlint on PATH")
def test_the_workflow_passes_actionlint():
    workflow, _gitlab = blocks("docs/how-to/ci.md", "yaml")
    ended = subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
