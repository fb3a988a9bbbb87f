"""An estimator fitted on integer ids or categories gives, for text ids, its own predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder

from sirea_audit import InputError
from sirea_audit.models import from_estimator

IDS = ["user_id", "item_id"]
COLUMNS = [*IDS, "gender", "age"]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    user, item = rng.integers(1, 25, size=(2, 600))
    rating = np.sin(user) + np.cos(item) * (1 + user % 2)
    gender = np.where(user % 2, "F", "M")
    return pd.DataFrame({"user_id": user, "item_id": item, "gender": gender, "age": 20.0 + user, "y": rating})


def one_hot():
    return OneHotEncoder(handle_unknown="ignore", sparse_output=False)


def encoded(columns=(*IDS, "gender"), encoder=one_hot):
    chosen = list(columns) if isinstance(columns, tuple) else columns
    return make_pipeline(ColumnTransformer([("ids", encoder(), chosen)], remainder="passthrough"), Ridge())


def after_a_step():
    first = ColumnTransformer([("n", StandardScaler(), ["age"])], remainder="passthrough")
    return make_pipeline(first, ColumnTransformer([("ids", one_hot(), [1, 2, 3])]), Ridge())


ESTIMATORS = {
    "by name": encoded,
    "by position": lambda: encoded((0, 1, 2)),
    "by slice": lambda: encoded(slice(0, 3)),
    "by selector": lambda: encoded(make_column_selector("id|gender")),
    "ordinal": lambda: encoded(
        encoder=lambda: OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    ),
    "target": lambda: encoded(encoder=TargetEncoder),
    "imputed": lambda: encoded(
        encoder=lambda: make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot())
    ),
    "after a step": after_a_step,
    "searched": lambda: GridSearchCV(encoded(), {"ridge__alpha": [1, 2]}, cv=2),
    "wrapped": lambda: TransformedTargetRegressor(encoded()),
    "voting": lambda: VotingRegressor([("a", encoded()), ("b", encoded())]),
}


def as_an_audit_asks(rows):
    return rows[COLUMNS].astype(dict.fromkeys([*IDS, "gender"], str)).astype({"age": float})


def assert_own_predictions(estimator, rows, kinds):
    """Some of the users and items asked about are new to it."""
    known = rows[(rows[IDS] > 1).all(axis=1)]
    estimator.fit(known[COLUMNS].astype(kinds), known["y"])
    expected = estimator.predict(rows[COLUMNS].astype(kinds))
    assert expected.std() > 0.05
    np.testing.assert_allclose(from_estimator(estimator).score(as_an_audit_asks(rows)), expected, atol=1e-6)


@pytest.mark.parametrize("kind", [int, float, str, "category"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pipeline_gets_its_ids_in_the_fitted_type(rows, name, kind):
    assert_own_predictions(ESTIMATORS[name](), rows, dict.fromkeys(IDS, kind))


@pytest.mark.parametrize("kind", [int, "category"])
@pytest.mark.parametrize("library", ["sklearn", "lightgbm", "xgboost"])
def test_boosted_trees_get_their_categories(rows, library, kind):
    module = pytest.importorskip(library, reason=f"needs {library}")
    estimator = {
        "sklearn": lambda: HistGradientBoostingRegressor(max_iter=10),
        "lightgbm": lambda: module.LGBMRegressor(n_estimators=10, min_data_per_group=1, verbose=-1),
        "xgboost": lambda: module.XGBRegressor(n_estimators=10, enable_categorical=True),
    }[library]()
    known = rows[(rows[IDS] > 1).all(axis=1)] if library == "xgboost" else rows
    assert_own_predictions(estimator, known, dict.fromkeys(IDS, kind) | {"gender": "category"})


ORDERED = pd.CategoricalDtype(["M", "F"], ordered=True)
LIGHTGBM = {
    "ordered": ({"item_id": "category", "gender": ORDERED}, "auto"),
    "ordered ids": ({"item_id": pd.CategoricalDtype(range(1, 25), ordered=True), "gender": ORDERED}, "auto"),
    "a subset": (dict.fromkeys([*IDS, "gender"], "category"), ["item_id"]),
    "plain integers": ({"item_id": "category", "gender": "category"}, ["user_id", "gender"]),
}


@pytest.mark.parametrize("space", [" ", "_"])
@pytest.mark.parametrize("case", LIGHTGBM)
def test_lightgbm_gets_its_categories_however_they_were_declared(rows, case, space):
    lightgbm = pytest.importorskip("lightgbm", reason="needs lightgbm")
    types, declared = LIGHTGBM[case]
    names = {"gender": f"user{space}gender", "age": f"user{space}age"}
    inputs = rows[COLUMNS].astype(types).rename(columns=names)
    declared = declared if declared == "auto" else [names.get(name, name) for name in declared]
    estimator = lightgbm.LGBMRegressor(n_estimators=10, min_data_per_group=1, verbose=-1, n_jobs=1)
    expected = estimator.fit(inputs, rows["y"], categorical_feature=declared).predict(inputs)
    model, asked = from_estimator(estimator), as_an_audit_asks(rows).rename(columns=names)
    assert expected.std() > 0.05
    np.testing.assert_allclose(model.score(asked), expected)
    np.testing.assert_allclose(model.score(asked[:1]), expected[:1])


def test_lightgbms_categories_are_not_guessed_where_two_columns_fit_alike(rows):
    lightgbm = pytest.importorskip("lightgbm", reason="needs lightgbm")
    flags = pd.DataFrame({"a": rows["user_id"] % 2, "b": rows["item_id"] % 2})
    types = {"b": pd.CategoricalDtype([1, 0], ordered=True)}
    estimator = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1).fit(
        flags.astype(types), rows["y"]
    )
    with pytest.raises(InputError, match="features="):
        from_estimator(estimator).score(flags)
    told = from_estimator(estimator, features=lambda pairs: pairs.astype(types))
    np.testing.assert_allclose(told.score(flags), estimator.predict(flags.astype(types)))


@pytest.mark.parametrize("features", [lambda pairs: pairs[IDS].to_numpy(), lambda pairs: pairs[IDS]])
def test_what_a_function_builds_is_restored_too(rows, features):
    estimator = make_pipeline(one_hot(), Ridge()).fit(features(rows), rows["y"])
    found = from_estimator(estimator, features=features).score(as_an_audit_asks(rows))
    np.testing.assert_allclose(found, estimator.predict(features(rows)))


@pytest.mark.parametrize("kinds", [(int, int), (int, str), (str, int), (str, str)])
def test_a_lookup_of_your_own_gets_the_type_that_it_finds(rows, kinds):
    typed = rows.astype(dict(zip(IDS, kinds, strict=True)))
    means = {name: typed.groupby(name)["y"].mean() for name in IDS}

    def features(pairs):
        return np.column_stack([pairs[name].map(means[name]).fillna(0) for name in IDS])

    estimator = Ridge().fit(features(typed), rows["y"])
    found = from_estimator(estimator, features=features).score(as_an_audit_asks(rows))
    np.testing.assert_allclose(found, estimator.predict(features(typed)))


def test_ids_that_cannot_be_the_fitted_numbers_are_refused(rows):
    model = from_estimator(encoded().fit(rows[COLUMNS], rows["y"]))
    with pytest.raises(InputError, match=r"'u.*features="):
        model.score(as_an_audit_asks(rows).assign(user_id=lambda pairs: "u" + pairs["user_id"]))
