"""The scikit-learn pipeline that the stock runtimes serve. It is fitted in each server's own environment."""

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

FEATURES = ["item_id", "gender", "age"]


def fitted():
    """Fitted on `rows.csv`. Its own probabilities for those rows go to `expected.csv`."""
    rows = pd.read_csv("rows.csv")
    encode = make_column_transformer((OneHotEncoder(), ["item_id", "gender"]), (StandardScaler(), ["age"]))
    pipeline = make_pipeline(encode, LogisticRegression()).fit(
        rows[FEATURES], (rows["rating"] >= 4).astype(int)
    )
    rows.assign(probability=pipeline.predict_proba(rows[FEATURES])[:, 1]).to_csv("expected.csv")
    return pipeline
