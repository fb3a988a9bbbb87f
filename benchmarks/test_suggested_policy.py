"""`sirea-audit suggest` on MovieLens-1M: honest retrainings that pass its policy, and harms that it catches.

Each training keeps another 95% of the rows. The policy is fitted to the live training alone, or with two
earlier ones, and has not seen the 30 that it then gates. All are saved lists, so no rule is of a flip.
"""

import json
import subprocess
import sys
from functools import partial

import pandas as pd
import pytest

from benchmarks.systems import Ease, TwoStage, movielens, saved_lists
from sirea_audit.policy.loading import Policy

SYSTEMS = {"EASE": partial(Ease, films=1500), "two-stage": TwoStage}
LIVE = {"live": 100, "earlier": 101, "earliest": 102}
RETRAININGS = range(1, 31)
POLICY = """
[data]
train = "train.parquet"
test = "test.parquet"
users = "users.parquet"
items = "items.parquet"

[audit]
by = ["gender", "age_band"]
item_groups = "genres"

[models]
"""


def trained(system, seed):
    return saved_lists(SYSTEMS[system](movielens(), kept=0.95, seed=seed), movielens())


@pytest.fixture(scope="module", params=SYSTEMS)
def folder(request, tmp_path_factory):
    folder, data = tmp_path_factory.mktemp(request.param), movielens()
    for name in ("train", "test", "users", "items"):
        getattr(data, name).to_parquet(folder / f"{name}.parquet")
    for seed in (*LIVE.values(), *RETRAININGS):
        trained(request.param, seed).to_parquet(folder / f"{seed}.parquet")
    return folder


def command(folder, *arguments):
    main = [sys.executable, "-c", "from sirea_audit.cli import main; main()"]
    return subprocess.run([*main, *arguments], cwd=folder, check=False).returncode


def with_models(text, seeds):
    """The policy's text with these trainings as its models."""
    head, _, rest = text.partition("[models]\n")
    models = "".join(f'{name} = "{seed}.parquet"\n' for name, seed in seeds.items())
    return f"{head}[models]\n{models}\n" + rest.partition("\n\n")[2]


def verdicts(path, text):
    """A row a retraining, and a column a rule."""
    retrained = {f"seed{seed}": seed for seed in RETRAININGS}
    policy = Policy.load(path, text=with_models(text, {"live": LIVE["live"], **retrained}))
    return pd.DataFrame(
        {
            policy.name_of(written): [
                rule.evaluate(policy.result(written))[0].verdict for rule in policy.by_model(written)
            ]
            for written in policy.rules
        }
    )


@pytest.mark.parametrize("versions", [1, 3])
def test_retrainings_pass_and_harms_are_caught(folder, versions):
    lives = dict(list(LIVE.items())[:versions])
    path = folder / f"from-{versions}.fairness.toml"
    path.write_text(with_models(POLICY, lives))
    flags = [f"--live={name}" for name in lives]
    assert command(folder, "suggest", path.name, *flags, "--out", path.name, "--force") == 0
    text = path.read_text()
    passed = verdicts(path, text) == "pass"
    print(f"\n{passed.all(axis=1).sum()} of {len(passed)} retrainings pass\n{passed.sum().to_string()}")

    path.write_text(with_models(text, {"live": LIVE["live"], "candidate": RETRAININGS[0]}))
    command(folder, "run", path.name, "--out", "reports", "--challenge")
    trials = pd.DataFrame(json.loads((folder / "reports/challenge/results.json").read_text())["challenge"])
    print(trials.groupby("strength").agg({"harm": "size", "caught": "sum", "failed": "sum"}))
    assert passed.all(axis=1).sum() >= 27
    assert trials.query("strength == 1")["caught"].mean() >= 0.95
