"""From a `Rule` and a result to a verdict.

`rule.py` is the one public way in: the assertions, the commands' flags and the challenge all make a `Rule`.
`threshold.py` and `regression.py` turn it into a `Claim` for each grouping, and `evaluation.py` turns the
claims into one `Check`. Waivers and baselines are here too. Nothing here draws.
"""
