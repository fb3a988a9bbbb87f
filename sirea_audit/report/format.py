"""The version of `results.json`, and its lists of records. A release that adds keys keeps the version."""

FORMAT = 1
SECTIONS = (
    "situation_tests",
    "group_audits",
    "group_runs",
    "group_populations",
    "group_exposure",
    "fits",
    "recoveries",
)
