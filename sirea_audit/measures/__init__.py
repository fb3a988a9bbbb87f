"""The measures, one a file: from a table of outcomes to a figure, its doubts and who is hurt.

A measure subclasses `base.Measure`, and `registry.py` finds it. So a new file is all that it takes for a
measure to work from lists and logs, in thresholds, regression checks, baselines and the report. `audit.py`
keeps what has been measured on one table, and `spec.py` has the records that are stored.
"""
