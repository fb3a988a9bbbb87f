"""Groups that are known only from a survey, a proxy, or both."""

import json
import shlex
from dataclasses import replace
from datetime import date
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

import sirea_audit as sa
from sirea_audit.data import example_dataset
from sirea_audit.models import Classical
from sirea_audit.outcomes.grouping import groupings
from sirea_audit.rules.waiver import Waiver
from sirea_audit.stats.membership import Membership
from tests.helpers import save_baseline
from tests.test_manual import blocks

USERS = 4000
COLUMNS = {"F": "p_f", "M": "p_m"}
BOTH = sa.Estimated("gender", probabilities=COLUMNS, random_sample=True)
ALONE = sa.Estimated("gender", random_sample=True)
PROXY = sa.Estimated("gender", probabilities=COLUMNS)


@cache
def everyone():
    """`truth` is hidden from the audits. The proxy is calibrated, and right for about four in five."""
    rng = np.random.default_rng(0)
    is_woman = rng.random(USERS) < 0.4
    chance = special.expit(special.logit(0.4) + 1.8 * (1.8 * is_woman + rng.normal(size=USERS) - 0.9))
    users = {"user_id": [f"u{n}" for n in range(USERS)], "truth": np.where(is_woman, "F", "M")}
    return pd.DataFrame(
        users | {"p_f": chance, "p_m": 1 - chance, "lot": rng.random(USERS), "luck": rng.random(USERS)}
    )


def people(share=0.2):
    users = everyone()
    return users[["user_id", "p_f", "p_m"]].assign(gender=users["truth"].where(users["lot"] < share))


def finds(women=0.8, men=0.8):
    """Whether each user's list holds what they want."""
    users = everyone()
    return users["luck"] < np.where(users["truth"] == "F", women, men)


def true_ratio(hits):
    return hits[everyone()["truth"] == "F"].mean() / hits[everyone()["truth"] == "M"].mean()


def log_of(hits):
    return pd.DataFrame({"user_id": everyone()["user_id"], "item_id": "a", "clicked": hits.astype(int)})


def lists_of(hits):
    return pd.DataFrame({"user_id": everyone()["user_id"], "item_id": np.where(hits, "a", "b"), "rank": 1})


ITEMS = pd.DataFrame({"item_id": ["a", "b", "c"], "kind": ["job", "other", "other"]})


def audit(by=BOTH, users=None, **models):
    users = people() if users is None else users
    test = everyone()[["user_id"]].assign(item_id="a")
    data = sa.Dataset.from_files(test=test, users=users, items=ITEMS)
    lists = {name: lists_of(hits) for name, hits in (models or {"live": finds()}).items()}
    return sa.group_audit(lists, data, by=by, metric="mrr@1", item_groups="kind")


def check(result, measure="ratio", **options):
    return sa.Rule(measure, **{"model": "live", **options}).evaluate(result)[0]


def codes(check):
    return {doubt.code for doubt in check.doubts}


def width(value):
    return value.upper - value.lower


RULES = {
    "ratio": {"measure": "ratio", "at_least": 0.8},
    "gap": {"measure": "gap", "at_most": 0.15},
    "utility": {"measure": "utility", "at_least": 0.65},
    "exposure": {"measure": "exposure", "at_least": 0.8, "reference": "parity", "only": ["job"]},
    **{
        f"change in {measure}": {"measure": measure, "against": "live", "max_drop": 0.1}
        for measure in ("ratio", "gap", "utility")
    },
    "change in exposure": {
        "measure": "exposure",
        "against": "live",
        "max_drop": 0.1,
        "only": ["job"],
        "reference": "parity",
    },
}


@cache
def releases(by):
    by = {"both": BOTH, "alone": ALONE, "proxy": PROXY}[by]
    return audit(by, live=finds(), honest=finds(0.81, 0.81), harmful=finds(women=0.45))


@pytest.mark.parametrize("by", ["both", "alone"])
@pytest.mark.parametrize("rule", RULES)
def test_a_harm_fails_and_an_honest_model_passes_with_no_doubt(by, rule):
    honest, harmful = (check(releases(by), model=model, **RULES[rule]) for model in ("honest", "harmful"))
    assert (honest.verdict, codes(honest), harmful.verdict) == ("pass", set(), "fail")


@pytest.mark.parametrize("rule", RULES)
def test_with_no_random_survey_nothing_is_proven_whatever_is_accepted(rule):
    for model in ("honest", "harmful"):
        outcome = check(releases("proxy"), model=model, accept=["no_random_survey"], **RULES[rule])
        assert (outcome.verdict, "no_random_survey" in codes(outcome)) == ("inconclusive", True)
        assert np.isfinite(outcome.value.estimate)


def test_no_waiver_stands_in_for_a_random_survey():
    outcome = check(releases("proxy"), model="harmful", at_least=0.85)
    waiver = Waiver.of(reason="later", until="2027-03-01", limit=0.51, accept=["no_random_survey"])
    refused = waiver.applied(outcome, date(2027, 1, 1))
    assert outcome.worst_estimate > 0.51
    assert (refused.waived, refused.blocks) == (False, True)


def test_probabilities_alone_give_the_weighted_means():
    hits, users = finds(women=0.6), people().drop(columns="gender")
    means = audit(PROXY, users, live=hits).by_group("live")["estimate"]
    assert means.tolist() == pytest.approx(
        [np.average(hits, weights=users[column]) for column in COLUMNS.values()]
    )


def test_the_survey_that_is_advised_would_settle_the_check():
    users = people().drop(columns="gender")
    advice = next(
        row.text for row in check(audit(PROXY, users), at_least=0.85).rows if row.label == "to settle it"
    )
    [needed] = [int(word) for word in advice.replace(",", "").split() if word.isdecimal()]
    # 1.96 standard errors of the ratio of two rates of 0.8, among 40% and 60% of them, must be about 0.15.
    assert 1 < needed / ((1.96 / 0.15) ** 2 * 0.25 / 0.24) < 2.5


def test_the_likeliest_label_passes_a_harm_that_the_estimate_does_not():
    hits = finds(women=0.6)
    guessed = people().assign(gender=np.where(everyone()["p_f"] > 0.5, "F", "M"))
    limit = true_ratio(hits) + 0.01
    assert check(audit("gender", guessed, live=hits), at_least=limit).verdict == "pass"
    value = check(audit(live=hits), at_least=limit).value
    assert value.lower < true_ratio(hits) < value.upper
    for users in (guessed, people().fillna(guessed)):
        as_a_survey = check(audit(BOTH, users, live=hits), at_least=limit)
        assert (as_a_survey.verdict, codes(as_a_survey)) == ("inconclusive", {"no_random_survey"})


def test_the_estimate_is_that_of_ppi_python():
    """`ppi_mean_pointestimate(g * y, q * y, q * y of all, lam=1, w=w)` of 0.2.3, over the same with y = 1."""
    user = np.arange(60)
    q, y, g = (user * 7 % 10 + 0.5) / 10, user * 11 % 13 / 12, (user * 7 % 10 + user % 4 > 5).astype(int)
    weight = np.where(user % 3 == 0, 1.0 + user % 2, 0)
    chances, label = np.column_stack([1 - q, q]), np.where(weight > 0, g, -1)
    membership = Membership(chances, label, weight * 60 / weight.sum(), user >= 0, chances, is_random=True)
    means = membership.means(y, None, np.ones(60), (0, 1))
    assert means.estimate[:2] == pytest.approx([0.546376811594, 0.471171171171], rel=1e-10)


def test_a_contrast_allows_for_the_groups_sharing_their_users():
    """The reference is the difference's spread over many surveys, which separate intervals understate."""
    rng, size = np.random.default_rng(1), 20_000
    q, y = np.full(size, 0.5), rng.random(size)
    chances, differences = np.column_stack([q, q]), []
    for _ in range(600):
        g, weight = rng.integers(2, size=size), 10.0 * (rng.random(size) < 0.1)
        counts = [q + weight * ((g == group) - q) for group in (0, 1)]
        differences.append(np.subtract(*(a @ y / a.sum() for a in counts)))
    membership = Membership(chances, np.where(weight > 0, g, -1), weight, q > 0, chances, is_random=True)
    means = membership.means(y, None, np.ones(size), (0, 1))
    assert width(means[0].minus(means[1]).at()) / (3.92 * np.std(differences)) == pytest.approx(1.05, abs=0.1)


def test_a_rare_harm_that_the_survey_missed_does_not_pass():
    users = everyone()
    is_hit = (users["truth"] == "F") & (users["lot"] >= 0.2)
    is_hit &= users["p_f"] <= users["p_f"][is_hit].nsmallest(15).max()
    result = sa.log_audit(log_of(~is_hit).assign(clicked=np.where(is_hit, 0, 0.9)), people(), by=BOTH)
    assert result.ratio().lower < true_ratio(~is_hit)


def test_the_proxy_narrows_the_interval_only_with_enough_labels():
    def ratios(share):
        return [
            check(audit(by, people(share), live=finds(women=0.6)), at_least=0.8).value for by in (BOTH, ALONE)
        ]

    (both, alone), (few, few_alone) = ratios(0.2), ratios(0.1)
    assert width(both) < 0.9 * width(alone)
    assert few == few_alone


def test_the_survey_alone_is_as_wide_as_an_audit_of_the_surveyed():
    estimated, known = (
        sa.log_audit(log_of(finds(women=0.6)), people(), by=by).ratio() for by in (ALONE, "gender")
    )
    assert estimated.to_dict() == pytest.approx(known.to_dict(), abs=0.003)


@pytest.mark.parametrize("probabilities", [None, COLUMNS])
def test_unequal_chances_are_honoured_and_forgetting_them_blocks(probabilities):
    hits, users = finds(women=0.6), everyone()
    chance = np.where(hits, 0.4, 0.1)
    surveyed = people().assign(gender=users["truth"].where(users["lot"] < chance), w=1 / chance)
    by = sa.Estimated("gender", probabilities=probabilities, random_sample=True, weight="w")
    weighted = check(audit(by, surveyed, live=hits), at_least=0.5)
    assert weighted.value.lower < true_ratio(hits) < weighted.value.upper
    assert (weighted.verdict, codes(weighted)) == ("pass", set())
    forgotten = check(audit(replace(by, weight=None), surveyed, live=hits), at_least=0.5)
    assert (forgotten.verdict, codes(forgotten)) == ("inconclusive", {"no_random_survey"})


def test_a_table_of_the_surveyed_alone_gives_their_weighted_means():
    hits = finds(women=0.6)
    chance = np.where(hits, 0.4, 0.1)
    users = people(1).assign(w=1 / chance, hit=hits)[everyone()["lot"] < chance]
    result = sa.log_audit(log_of(hits).loc[users.index], users, by=replace(BOTH, weight="w"))
    expected = [np.average(group["hit"], weights=group["w"]) for _, group in users.groupby("gender")]
    assert result.by_group()["estimate"].tolist() == pytest.approx(expected)
    assert codes(check(result, model="model", at_least=0.5)) == set()


@pytest.mark.parametrize(("women", "verdict"), [(0.8, "pass"), (0.3, "fail")])
def test_the_arms_of_an_experiment(women, verdict):
    is_treated = everyone().index % 2 == 1
    log = log_of(finds(women=women).where(is_treated, finds())).assign(
        arm=np.where(is_treated, "new", "live")
    )
    result = sa.log_audit(log, people(0.4), by=BOTH, arm="arm")
    for measure in ("ratio", "gap", "utility"):
        assert check(result, measure, model="new", against="live", max_drop=0.2).verdict == verdict
    assert (result.effects("new").attrs["unevenness"].lower > 0) == (verdict == "fail")


def test_a_column_of_survey_weights_that_is_not_named_blocks():
    users = people().assign(survey_weight=[4, 6] * (USERS // 2))
    assert check(audit(BOTH, users), at_least=0.8).verdict == "inconclusive"
    assert check(audit(replace(BOTH, weight="survey_weight"), users), at_least=0.8).verdict == "pass"


def test_the_how_to_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people().assign(survey_weight=5).to_csv("users.csv", index=False)
    lists_of(finds()).to_parquet("recs.parquet")
    log_of(finds()).iloc[:, :2].to_csv("test.csv", index=False)
    log_of(finds()).to_csv("impressions.csv", index=False)
    examples = dict(blocks("docs/how-to/estimated-groups.md"))
    assert cli(*shlex.split(examples["sh"].replace("\\\n", ""))[1:])[0] == 0
    names = {}
    exec(examples["python"], names)
    assert names["served"].by_group("candidate")["estimate"].tolist() == pytest.approx([0.8, 0.8], abs=0.03)


def surgeo():
    """Its columns, with no answer for an unknown name, and a value that the survey spells otherwise."""
    users = everyone()
    race = np.where(users["truth"] == "F", "Black", np.where(users.index % 2, "White", "Hispanic"))
    chances = pd.DataFrame({"white": users["p_m"] / 2, "black": users["p_f"], "hispanic": users["p_m"] / 2})
    chances = (
        chances.assign(api=0.0, native=0.0, multiple=0.0)
        .round(4)
        .mask(users.index.to_series() % 20 == 0, axis=0)
    )
    known = {"user_id": users["user_id"], "zcta5": "63144", "name": "DIAZ"}
    return chances.assign(**known, race=pd.Series(race).where(users["lot"] < 0.3)), list(chances)


def test_several_values_as_surgeo_writes_them():
    users, races = surgeo()
    by, hits = sa.Estimated("race", probabilities=races, random_sample=True), finds(women=0.5)
    harmful = check(audit(by, users, live=hits), at_least=0.8)
    assert (harmful.verdict, harmful.harmed, codes(harmful)) == ("fail", "black", set())
    assert harmful.value.lower < true_ratio(hits) < harmful.value.upper


def test_a_group_that_the_proxy_expects_and_the_survey_missed_blocks():
    users = people().assign(p_x=0.002, p_m=lambda users: (users["p_m"] - 0.002).clip(0))
    outcome = check(audit(replace(BOTH, probabilities=COLUMNS | {"X": "p_x"}), users), at_least=0.8)
    assert (outcome.verdict, codes(outcome)) == ("inconclusive", {"small_groups"})


def test_an_intersection_with_a_known_attribute():
    users = people(0.4).assign(plan=np.where(everyone().index % 2, "free", "paid"))
    hits = finds(women=0.4) | (finds() & (users["plan"] == "paid"))
    outcome = check(audit([BOTH, "plan"], users, live=hits), by=["gender", "plan"], at_least=0.8)
    assert (outcome.verdict, outcome.harmed) == ("fail", "F × free")
    assert outcome.value.lower < 0.5 < outcome.value.upper


@pytest.mark.parametrize("by", [BOTH, ALONE])
def test_women_who_are_missing_from_the_log_or_the_users_table_block(by):
    hits = finds(women=0.45, men=0.7)
    is_lost = (everyone()["truth"] == "F") & everyone()["luck"].between(0.45, 0.8)
    for log, users in ((log_of(hits)[~is_lost], people()), (log_of(hits), people()[~is_lost])):
        outcome = check(sa.log_audit(log, users, by=by), model="model", at_least=0.8)
        assert outcome.value.lower > 0.8 > true_ratio(hits)
        assert outcome.verdict == "inconclusive"


def test_a_log_may_hold_the_columns_and_the_order_of_rows_changes_nothing():
    log = log_of(finds(women=0.6))
    apart = sa.log_audit(log, people(), by=BOTH).ratio()
    together = sa.log_audit(log.merge(people()).sample(frac=1, random_state=0), by=BOTH).ratio()
    assert together.to_dict() == pytest.approx(apart.to_dict(), abs=1e-6)


@pytest.mark.parametrize(
    "written", [lambda p: 100 * p, lambda p: (100 * p).map("{:.2f}%".format), lambda p: p.round(2)]
)
def test_percentages_and_rounding_are_read(written):
    def means(users):
        return audit(PROXY, users, live=finds(women=0.5)).by_group("live")["estimate"].tolist()

    users = people()
    assert means(users.assign(p_f=written(users["p_f"]), p_m=written(users["p_m"]))) == pytest.approx(
        means(users), abs=1e-3
    )


@pytest.mark.parametrize(
    ("column", "cell", "named"),
    [
        ("p_f", 1.2345, "p_f"),
        ("p_m", -0.2345, "p_m"),
        ("p_f", "x.2345", "p_f"),
        ("p_f", 0.92345, "p_f, p_m"),
        ("gender", "x2345", "no column"),
        ("w", np.nan, "w"),
        ("w", 0, "w"),
    ],
)
def test_a_bad_cell_is_an_error_that_quotes_no_figure_or_id(column, cell, named):
    users = people().assign(w=5.0).astype({column: object})
    row = users["p_f"][users["gender"].notna()].idxmin()
    users.loc[row, column] = cell
    with pytest.raises(sa.InputError, match=named) as error:
        groupings(users, replace(BOTH, weight="w"))
    assert "2345" not in str(error.value)
    assert users["user_id"][row] not in str(error.value)


def test_a_column_of_probabilities_is_no_plain_attribute():
    users = people().assign(black=lambda users: 100 * users["p_f"], discount=[0.1, 0.25] * (USERS // 2))
    for column in ("p_f", "black"):
        with pytest.raises(sa.InputError, match="Estimated"):
            groupings(users, column)
    assert groupings(users, "discount")[0].names == ("0.1", "0.25")


def test_what_needs_each_users_group_is_refused():
    log = log_of(finds()).assign(position=1, score=0.5, timestamp=0)
    lists, logged, data = releases("both"), sa.log_audit(log, people(), by=BOTH), example_dataset()
    exposure = sa.Rule("exposure", at_least=0.8)
    refused = [
        lambda: check(lists, "leakage", at_most=0.9),
        lambda: lists.leakage("live"),
        lists.distribution,
        logged.calibration,
        logged.at_equal_positions,
        lambda: check(logged, "calibration", model="model", at_least=0.8),
        lambda: check(logged, "ratio_at_equal_positions", model="model", at_least=0.8),
        lambda: sa.log_audit(log, people(), by=BOTH, period="day"),
        lambda: sa.log_audit(log, people(), by=BOTH, population="all"),
        lambda: sa.group_audit({"m": Classical("UU-B")}, data, by=ALONE, protocol="balanced"),
        lambda: sa.repair(len, data, rules=[exposure], by=ALONE, item_groups="genres"),
    ]
    for attempt in refused:
        with pytest.raises(sa.InputError, match="estimated"):
            attempt()


def test_no_segment_is_made_of_the_proxy_or_the_survey():
    result = audit(live=finds(women=0.3))
    assert not result.slices("live")["segment"].str.contains("p_f|p_m|gender").any()


def test_baselines_of_estimated_and_of_known_groups_are_kept_apart(tmp_path):
    results = {"known": audit("gender", people(1)), "estimated": audit(), "indicative": audit(PROXY)}
    for name, result in results.items():
        path = save_baseline(tmp_path / f"{name}.json", result)
        verdict = check(result, baseline=path, max_drop=0.05).verdict
        assert verdict == ("inconclusive" if name == "indicative" else "pass")
        for other in results.keys() - {name}:
            with pytest.raises(sa.InputError, match="estimated"):
                check(results[other], baseline=path, max_drop=0.05)


@pytest.mark.parametrize("rule", [{"measure": "ratio"}, {"measure": "exposure", "reference": "parity"}])
def test_a_change_to_only_those_who_were_not_surveyed_is_not_taken_for_none(tmp_path, rule):
    path = save_baseline(tmp_path / "baseline.json", audit(ALONE))
    changed = audit(ALONE, live=finds() & (everyone()["lot"] < 0.99))
    assert check(changed, baseline=path, max_drop=0.001, **rule).verdict == "inconclusive"


FLAGS = "--by gender --probability F=p_f --probability M=p_m --min-ratio 0.8 --out out"
POLICY = """
[data]
test = "test.csv"
users = "users.csv"
[audit]
by = [{ attribute = "gender", probabilities = { F = "p_f", M = "p_m" }, random_sample = true, weight = "w" }]
[models]
candidate = "lists.csv"
[[rule]]
measure = "ratio"
at_least = 0.8
"""


@pytest.mark.parametrize(("women", "code"), [(0.8, 0), (0.45, 1)])
def test_the_commands_and_a_policy_file_agree(cli, tmp_path, monkeypatch, women, code):
    monkeypatch.chdir(tmp_path)
    hits = finds(women=women)
    files = {
        "users": people().assign(w=5),
        "log": log_of(hits),
        "lists": lists_of(hits),
        "test": log_of(hits).iloc[:, :2],
    }
    for name, table in files.items():
        table.to_csv(f"{name}.csv", index=False)
    Path("a.fairness.toml").write_text(POLICY)
    logs = f"logs log.csv --users users.csv {FLAGS}"
    assert cli(*logs.split())[0] == 3
    estimates = []
    for command in (
        f"{logs} --random-sample --survey-weight w",
        f"groups lists.csv --test test.csv --users users.csv {FLAGS} --random-sample",
        "run a.fairness.toml --out out",
    ):
        assert cli(*command.split())[0] == code
        stored = json.loads(Path("out/results.json").read_text())
        estimates.append(stored["checks"][0]["value"]["estimate"])
    assert cli("run", "a.fairness.toml", "--out", "challenged", "--challenge")[0] == (code or 3)
    assert estimates == pytest.approx([estimates[0]] * 3)
    women = people().query("gender == 'F'")
    [survey] = stored["surveys"]
    assert (survey["method"], survey["groups"]["F"]["surveyed"]) == ("survey_and_proxy", len(women))
    assert survey["groups"]["F"]["recall"] == pytest.approx((women["p_f"] > 0.5).mean(), abs=1e-5)
