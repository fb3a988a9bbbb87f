import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sirea_audit.irt import fit as fitting


@pytest.fixture
def fit(cli, tmp_path):
    def run(text, *options):
        (tmp_path / "m.csv").write_text(text)
        return cli("fit", tmp_path / "m.csv", "--out", tmp_path / "out", *options)

    return run


@pytest.mark.parametrize("likelihood", ["icc", "beta"])
def test_outputs_keep_the_inputs_order_and_ids(fit, tmp_path, likelihood):
    text = "user_id,item_id,worse,better\n9,b,0.5,0.9\n007,a,0.3,\n7,a,0.6,0.8\nNA,c,0.4,0.95\n"
    assert fit(text, "--likelihood", likelihood)[0] == 0
    abilities = pd.read_csv(tmp_path / "out/abilities.csv")
    assert abilities.columns.tolist() == ["model", "ability", "lower", "upper"]
    assert abilities["model"].tolist() == ["worse", "better"]
    assert abilities["ability"].is_monotonic_increasing
    instances = pd.read_csv(tmp_path / "out/instances.csv", dtype=str, keep_default_na=False)
    assert instances.columns.tolist() == [
        "user_id",
        "item_id",
        "difficulty",
        "discrimination",
        "expected_sts",
    ]
    assert instances["user_id"].tolist() == ["9", "007", "7", "NA"]


def test_scores_at_the_bounds_give_a_finite_fit_and_are_reported(fit, tmp_path):
    assert fit("a,b\n1,1\n1,0\n1,0.9\n")[0] == 0
    assert np.isfinite(pd.read_csv(tmp_path / "out/instances.csv").to_numpy()).all()
    (record,) = json.loads((tmp_path / "out/results.json").read_text())["fits"]
    assert record["irt"]["diagnostics"]["share_at_bounds"] == pytest.approx(5 / 6)


WIDE = ",".join(f"c{n}" for n in range(20_000)) + "\n" + (",".join(["0.5"] * 20_000) + "\n") * 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n0.5,0.5\n0.5,95\n", "m.csv, line 3, column 'b': 95 is outside [0, 1]"),
        ("a,b\n0.5,0.5\n0.5,high\n", "m.csv, line 3"),
        ("a,b\n1,1\n1,1\n", "may not be reaching the model"),
        ("a,b\n", "no rows"),
        ("", "empty"),
        (WIDE, "probably transposed"),
    ],
    ids=["range", "text", "all 1", "no rows", "empty", "transposed"],
)
def test_a_bad_matrix_names_the_place(fit, text, message):
    code, printed = fit(text)
    assert code == 2
    assert message in printed


def test_a_fit_that_does_not_converge_is_inconclusive(fit, tmp_path, monkeypatch):
    fit_source = fitting.fit_source
    monkeypatch.setattr(fitting, "fit_source", lambda *given: replace(fit_source(*given), converged=False))
    assert fit("a,b\n0.5,0.9\n0.3,0.7\n0.6,0.8\n")[0] == 3
    assert json.loads((tmp_path / "out/results.json").read_text())["verdict"] == "inconclusive"


def test_the_matrix_is_not_replaced_by_an_output(cli, tmp_path):
    matrix, text = tmp_path / "instances.csv", "a,b\n0.5,0.9\n0.3,0.7\n0.6,0.8\n"
    matrix.write_text(text)
    assert (cli("fit", matrix, "--out", tmp_path)[0], matrix.read_text()) == (2, text)
