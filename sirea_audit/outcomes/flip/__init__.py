"""Outcomes from asking a model about the same users with one attribute changed.

`flips` makes the changed users, a probe asks the model about pairs or for lists, and a task scores each
change (the STS). `measure` runs that for every model. `repeats`, `sampling` and `stopping` deal with
models that are noisy or costly.
"""
