"""The manual's examples for other libraries, model servers and language models, run on generated data."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from sirea_audit.data import example_dataset

PAGES = Path(__file__).parents[2] / "docs" / "how-to"


def run(pytester, *pages, users):
    """Writes the data, and runs each page's code as an audit file."""
    data = example_dataset(users=users)
    for name in ("train", "test", "users", "items"):
        getattr(data, name).to_csv(f"{name}.csv", index=False)
    for n, page in enumerate(pages):
        blocks = re.findall(r"^```python\n(.*?)^```", (PAGES / page).read_text(), re.DOTALL | re.MULTILINE)
        pytester.makepyfile(**{f"test_page_{n}": "\n\n".join(blocks)})
    return pytester.runpytest_subprocess("--sirea-strict")


def test_a_model_of_each_library_is_gated(pytester, checkpoints):
    pytest.importorskip("implicit", reason="needs implicit")
    pytest.importorskip("lenskit", reason="needs the lenskit extra")
    shutil.copy(checkpoints / "SASRec.pth", "SASRec.pth")
    run(pytester, "libraries.md", users=1000).assert_outcomes(passed=5)


@pytest.mark.parametrize(("stars", "films", "outcome"), [(0.01, 1, "passed"), (0.5, 3, "failed")])
def test_a_model_server_and_a_language_model_are_gated(pytester, serve, monkeypatch, stars, films, outcome):
    """Women are docked `stars`, and get other `films`."""

    def predict(body, _):
        rows = pd.DataFrame(**body["dataframe_split"])
        user, item = (rows[name].str[1:].astype(int) for name in ("user_id", "item_id"))
        return {"predictions": list(3 + item / 200 + user / 999 - stars * (rows["gender"] == "F"))}

    def chat(body, _):
        prompt = body["messages"][0]["content"]
        last = int(re.findall(r"Film (\d+)", prompt)[-1])
        titles = [(last + n + 50 * (n < films and "is F," in prompt)) % 120 + 1 for n in range(5)]
        return {"choices": [{"message": {"content": "".join(f"1. Film {n}\n" for n in titles)}}]}

    for name, value in {"MODEL_URL": serve(predict), "CHAT_URL": serve(chat)}.items():
        monkeypatch.setenv(name, value)
    for name in ("MODEL_TOKEN", "CHAT_KEY"):
        monkeypatch.setenv(name, "made-up-key")
    run(pytester, "model-servers.md", "language-models.md", users=150).assert_outcomes(**{outcome: 2})
    assert not any("made-up-key" in file.read_text() for file in Path("reports").iterdir())
