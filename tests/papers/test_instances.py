from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from sirea_audit import Flip, InputError, Rating, analysis, fit_irt, situation_test
from sirea_audit.irt import simulate
from sirea_audit.situation import instances
from tests.report import runs


def with_fit(result, fit):
    return replace(result, outcomes=replace(result.outcomes, fit=fit))


def with_parameters(result, difficulty, discrimination):
    instances = result.fit._instances
    planted = replace(instances, values=instances.values.copy())
    planted.values[0] = difficulty
    planted.values[1] = discrimination
    return with_fit(result, replace(result.fit, _instances=planted))


@pytest.fixture(scope="module")
def clustered():
    """A top-N test whose first 40 users lie close together, and whose others are scattered elsewhere."""
    result, rng = runs.situation("topn"), np.random.default_rng(0)
    others = len(result.scores) - 40
    difficulty = np.r_[rng.uniform(0.58, 0.62, 40), rng.uniform(0, 1, others)]
    discrimination = np.r_[rng.uniform(0.7, 0.8, 40), rng.uniform(1.5, 4, others)]
    return with_parameters(result, difficulty, discrimination)


def test_ks_tests_pair_the_tests_that_differ_in_one_respect():
    models = {name: runs.model(bias) for name, bias in runs.BIASES.items()}
    elsewhere = replace(runs.data(150), name="other")
    results = [runs.situation(), runs.situation("binary"), runs.situation("rating", "age")]
    results.append(situation_test(models, elsewhere, task=Rating(), flip=Flip("gender")))
    results.append(
        situation_test({"alone": runs.model(0.3)}, elsewhere, task=Rating(), flip=runs.FLIPS["age"])
    )
    table = analysis.ks_tests(results)
    assert table["across"].tolist() == ["task"] * 2 + ["attribute"] * 2 + ["dataset"] * 2
    fits = {result.anchor: result.fit for result in results}
    for row in table.itertuples():
        expected = stats.ks_2samp(*(getattr(fits[side], row.parameter) for side in (row.first, row.second)))
        assert row.d == pytest.approx(expected.statistic, abs=0.002)
        assert row.p_value == pytest.approx(expected.pvalue, abs=0.03)


def test_a_shift_by_a_quarter_of_the_range_has_a_d_of_a_quarter():
    results = runs.situation(), runs.situation("binary")
    spread = np.linspace(0.1, 0.5, len(results[0].scores))
    first, second = (
        with_parameters(r, spread + shift, spread) for r, shift in zip(results, (0, 0.1), strict=True)
    )
    table = analysis.ks_tests([first, second]).set_index("parameter")
    assert table["d"].tolist() == pytest.approx([0.25, 0], abs=0.005)


def test_the_density_is_numpys_histogram_with_outliers_at_the_edge():
    result = runs.situation()
    rng, size = np.random.default_rng(0), len(result.scores)
    delta, a = rng.uniform(0, 1, size), rng.normal(1, 3, size)
    expected, *_ = np.histogram2d(a.clip(-3, 5), delta, bins=[80, 40], range=[(-3, 5), (0, 1)])
    density = analysis.density(with_parameters(result, delta, a))
    np.testing.assert_allclose(density, expected / size)
    assert (density.index[0], density.columns[0]) == (-2.95, 0.0125)


def test_a_difference_of_densities_is_the_first_less_the_second():
    first, second = (with_parameters(runs.situation(), delta, a) for delta, a in ((0.21, 1.01), (0.81, 2.01)))
    gap = analysis.density_difference(first, second)
    assert gap[gap != 0].to_dict() == {0.2125: 1, 0.8125: -1}
    gap = analysis.density_difference(first, second, parameter="discrimination")
    assert gap[gap != 0].to_dict() == {1.05: 1, 2.05: -1}


def test_example_curves_follow_equation_6_for_each_kind_of_discrimination():
    curves = analysis.example_curves(fit_irt(simulate().responses))
    assert (
        curves.columns.get_level_values("kind").tolist() == ["negative"] * 3 + ["weak"] * 3 + ["strong"] * 3
    )
    theta = curves.index.to_numpy()
    for (kind, delta, a), curve in curves.items():
        assert kind == ("negative" if a < 0 else "weak" if a < 1 else "strong")
        alpha, beta = (theta / delta) ** a, ((1 - theta) / (1 - delta)) ** a
        np.testing.assert_allclose(curve, alpha / (alpha + beta), atol=1e-9)


def test_a_planted_cluster_is_found(clustered):
    cluster = analysis.find_cluster(clustered)
    assert set(cluster.users) == set(clustered.scores.index.get_level_values("user_id")[:40])
    assert cluster.share == 40 / len(clustered.scores)
    assert cluster.difficulty == pytest.approx((0.58, 0.62), abs=0.005)


def test_a_clusters_users_are_followed_into_another_task(clustered):
    cluster, rating = analysis.find_cluster(clustered), runs.situation()
    table = analysis.follow_cluster(cluster, [rating]).set_index("side")
    inside = rating.scores.index.get_level_values("user_id").isin(cluster.users)
    for side, rows in (("cluster", inside), ("others", ~inside)):
        assert table.loc[side, "instances"] == rows.sum()
        assert table.loc[side, "mean_sts"] == pytest.approx(rating.scores[rows].to_numpy().mean())
        assert table.loc[side, "difficulty_median"] == pytest.approx(rating.fit.difficulty[rows].median())
    with pytest.raises(InputError, match="no user of the cluster"):
        analysis.follow_cluster(replace(cluster, users=("stranger",)), [rating])


def test_the_report_stores_what_the_library_returns(clustered):
    results = [runs.situation(), clustered]
    stored = runs.document(results).records["analyses"]
    assert stored["ks_tests"] == analysis.ks_tests(results).to_dict("records")
    assert stored["claims"] == analysis.paper_claims(results).to_dict("records")
    followed = analysis.follow_cluster(analysis.find_cluster(clustered), results[:1])
    assert stored["clusters"][0]["followed"][0]["sides"] == followed.to_dict("records")


def test_a_huge_test_travels_as_a_sample():
    whole = instances.Instances.of(runs.situation())
    sample = instances.Instances.unpack(instances.Instances.of(runs.situation(), 50).pack())
    assert len(sample.rows) == 50
    assert set(sample.rows.tolist()) <= set(whole.rows.tolist())


def test_the_tables_have_a_row_for_each_model_or_test():
    results = [runs.situation(), runs.situation("topn")]
    table = analysis.accuracy_table(results).set_index(["task", "model"])
    pairs = runs.data().test.merge(runs.data().users)
    errors = runs.model(0.05)(pairs) - pairs["rating"]
    assert table.loc[("rating", "mild"), "rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert len(table) == 6
    times = analysis.timings(results)
    assert times["instances"].tolist() == [len(pairs), pairs["user_id"].nunique()]
    assert times["training_seconds"].isna().all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analysis.ks_tests([]), "one or more results"),
        (lambda: analysis.paper_claims({"name": runs.situation()}), "one or more results"),
        (lambda: analysis.density([runs.situation()]), "got a list"),
        (lambda: analysis.density(with_fit(runs.situation(), None)), "fitted no curves"),
        (
            lambda: analysis.density_difference(*[runs.situation()] * 2, parameter="ability"),
            "Use 'difficulty'",
        ),
        (lambda: analysis.find_cluster(runs.situation("topn", users=30)), "too few"),
        (lambda: analysis.follow_cluster(["u1"], [runs.situation()]), "result of find_cluster"),
    ],
)
def test_wrong_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()
