"""The figures of a log audit, against pandas and against logs whose truth is known."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pytest

from sirea_audit import InputError, log_audit
from sirea_audit.data import example_log
from sirea_audit.data.reading import columnar
from sirea_audit.outcomes.log import categories
from tests.logs.simulated import simulated


@pytest.fixture(scope="module")
def example():
    log, users = example_log(users=600)
    return log, users, log.merge(users)


def figures(result, by="gender"):
    tables = [
        view(model, by=by)
        for model in result.models
        for view in (result.by_group, result.at_equal_positions, result.calibration)
    ]
    return np.concatenate([table.to_numpy(dtype=float).ravel() for table in tables])


def test_a_groups_rate_is_the_mean_of_its_users_rates(example):
    log, users, joined = example
    result = log_audit(log, users, by=["gender", "age_band"], arm="arm")
    rates = joined.groupby(["arm", "gender", "user_id"])["clicked"].mean().groupby(["arm", "gender"]).mean()
    for arm in result.models:
        table = result.by_group(arm, by="gender")
        assert table["estimate"].tolist() == pytest.approx(rates[arm].tolist())
        assert table["impressions"].tolist() == joined[joined["arm"] == arm].groupby("gender").size().tolist()
        assert result.ratio(arm, by="gender").estimate == pytest.approx(rates[arm].min() / rates[arm].max())
        assert result.gap(arm, by="gender").estimate == pytest.approx(np.ptp(rates[arm]))
    assert set(result.to_frame()["by"]) == {"gender", "age_band", "gender × age_band"}


def test_repeats_and_users_who_never_click_count():
    rows = [("a", 1), ("a", 1), ("a", 0), ("a", 0), ("b", 0), ("c", 1), ("d", 1), ("d", 0)]
    log = pd.DataFrame(rows, columns=["user_id", "clicked"]).assign(item_id="same")
    users = pd.DataFrame({"user_id": list("abcd"), "gender": list("FFMM")})
    assert log_audit(log, users, by="gender").by_group()["estimate"].tolist() == [0.25, 0.75]


def test_the_rate_at_equal_positions_is_the_directly_standardised_rate(example):
    log, users, joined = example
    rows = joined.assign(weight=1 / joined.groupby("user_id")["clicked"].transform("size"))
    sums = (
        rows.assign(hit=rows["weight"] * rows["clicked"])
        .groupby(["gender", "position"])[["hit", "weight"]]
        .sum()
    )
    mix = rows.groupby("position")["weight"].sum() / rows["weight"].sum()
    expected = (sums["hit"] / sums["weight"]).unstack() @ mix
    found = log_audit(log, users, by="gender").at_equal_positions()
    assert found["estimate"].tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize("factor", [1.0, 0.5])
def test_equal_positions_part_the_placement_from_the_response(factor):
    result = log_audit(*simulated(users=3000, women=factor, lower_for_women=True), by="gender")
    equal = result.at_equal_positions().attrs["ratio"]
    assert result.ratio().upper < 0.75 * factor
    assert equal.lower <= factor <= equal.upper
    assert equal.upper - equal.lower < 0.2


def test_calibration_is_the_observed_rate_over_the_predicted(example):
    log, users, _ = example
    log = log.assign(score=log["score"].mask(log.index % 7 == 0))
    scored = log.merge(users).dropna().groupby(["gender", "user_id"])[["score", "clicked"]].mean()
    means = scored.groupby("gender").mean()
    found = log_audit(log, users, by="gender").calibration()
    assert found["predicted"].tolist() == pytest.approx(means["score"].tolist())
    assert found["estimate"].tolist() == pytest.approx((means["clicked"] / means["score"]).tolist())


def test_scores_that_are_not_probabilities_stop_nothing(example):
    log, users, _ = example
    result = log_audit(log.assign(score=log["score"] * 10 - 1), users, by="gender")
    assert "not probabilities" in result.unavailable["calibration"]
    assert result.ratio() == log_audit(log, users, by="gender").ratio()


@pytest.mark.parametrize("dense", [48, 0])
def test_an_item_counts_in_each_of_its_categories(example, monkeypatch, dense):
    monkeypatch.setattr(categories, "_DENSE_CATEGORIES", dense)
    log, users, joined = example
    items = log[["item_id", "category"]].drop_duplicates().iloc[1:]
    items["category"] += np.where(items["item_id"].str.endswith("1"), "|senior", "")
    result = log_audit(
        log, users, by="gender", arm="arm", items=items, item_groups="category", attention="flat"
    )
    carried = items.set_index("item_id")["category"].str.get_dummies()
    rows = joined[joined["arm"] == "control"]
    by_user = carried.reindex(rows["item_id"], fill_value=0).groupby(
        [rows[c].to_numpy() for c in ("gender", "user_id")]
    )
    expected = by_user.mean().groupby(level=0).mean()
    found = result.exposure_by_group("control")["share"].unstack().T
    assert found.to_numpy() == pytest.approx(expected.to_numpy())


def test_batches_folders_row_order_and_types_change_nothing(example, tmp_path, monkeypatch):
    log, users, _ = example
    expected = figures(log_audit(log, users.iloc[30:], by="gender", arm="arm"))
    monkeypatch.setattr(columnar, "CHUNK_ROWS", 700)
    numbered = [
        frame.assign(user_id=frame["user_id"].str[1:].astype(int)) for frame in (log, users.iloc[30:])
    ]
    pyarrow.dataset.write_dataset(
        pa.Table.from_pandas(numbered[0]),
        tmp_path / "parts",
        format="parquet",
        partitioning=["arm"],
        partitioning_flavor="hive",
    )
    log.assign(clicked=log["clicked"].map({0: "No", 1: "TRUE"})).to_csv(
        tmp_path / "log.csv", sep=";", decimal=","
    )
    arms = users.iloc[30:].merge(log[["user_id", "arm"]].drop_duplicates())
    for source, people in [
        (log.sample(frac=1, random_state=0).reset_index(drop=True), users.iloc[30:]),
        (tmp_path / "parts", numbered[1]),
        (
            numbered[0].assign(user_id=numbered[0]["user_id"] * 10**12),
            numbered[1].assign(user_id=numbered[1]["user_id"] * 10**12),
        ),
        (tmp_path / "log.csv", users.iloc[30:]),
        (log.assign(user_id=" " + log["user_id"], clicked=log["clicked"] == 1), arms),
    ]:
        assert figures(log_audit(source, people, by="gender", arm="arm")) == pytest.approx(
            expected, nan_ok=True
        )


def test_an_arm_is_one_however_it_is_spelt(example):
    log, users, _ = example
    respelt = log.assign(arm=log["arm"].mask(log.index % 9 == 0, log["arm"].str.upper() + "."))
    found, expected = (log_audit(each, users, by="gender", arm="arm") for each in (respelt, log))
    assert found.models == ("control", "treatment")
    assert figures(found) == pytest.approx(figures(expected))


def test_the_arm_may_be_a_column_of_the_users(example):
    log, users, _ = example
    assigned = users.merge(log[["user_id", "arm"]].drop_duplicates())
    found = figures(log_audit(log.drop(columns="arm"), assigned, by="gender", arm="arm"))
    assert found == pytest.approx(figures(log_audit(log, users, by="gender", arm="arm")))


@pytest.mark.parametrize(
    ("treated", "uneven", "levelled_down"),
    [
        ((0.6, 1.0), False, False),
        ((0.6, 1.4), True, False),
        ((1.0, 1.0), True, False),
        ((0.6, 0.6), True, True),
    ],
    ids=["no change", "men gain", "women gain", "men lose"],
)
def test_who_a_treatment_helps(treated, uneven, levelled_down):
    table = log_audit(*simulated(users=4000, women=0.6, treated=treated), by="gender", arm="arm").effects(
        "new"
    )
    assert (table.attrs["unevenness"].lower > 0, table.attrs["levelled_down"]) == (uneven, levelled_down)
    assert table["lift"].tolist() == pytest.approx([treated[0] / 0.6, treated[1]], rel=0.12)
    if uneven:
        assert table.attrs["helped_most"] == ("M" if treated[1] > 1 else "F")


def test_intervals_are_by_user(example):
    log, users, _ = example
    once, tenfold = (
        log_audit(pd.concat([log] * n, ignore_index=True), users, by="gender").ratio() for n in (1, 10)
    )
    assert tenfold.to_dict() == pytest.approx(once.to_dict())


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda log: log.assign(clicked=log["clicked"].mask(log.index == 4)), {}, "row 5: clicked is blank"),
        (lambda log: log.assign(clicked=log["clicked"].mask(log.index == 2, 3)), {}, "row 3: clicked is 3"),
        (lambda log: log.assign(clicked="maybe"), {}, "row 1.*'maybe'"),
        (lambda log: log.drop(columns="clicked"), {}, "no column for clicked"),
        (lambda log: log.assign(user_id="x" + log["user_id"]), {}, "no user in common"),
        (lambda log: log.assign(session=log.index), {"arm": "session"}, "more than 50 values"),
        (lambda log: log, {"arm": "arm", "control": "live"}, "'control', 'treatment'"),
        (lambda log: log, {"item_groups": "category"}, "goes together"),
    ],
)
def test_a_faulty_log_is_refused_with_its_place(example, change, options, message):
    with pytest.raises(InputError, match=message):
        log_audit(change(example[0]), example[1], by="gender", **options)
