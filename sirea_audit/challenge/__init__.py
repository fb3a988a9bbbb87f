"""Mutation testing for a fairness policy: plant known harms, and see which checks notice.

`harms` defines them, `aiming` fits each to a model and its data, and `planting` wraps the model in it. `run`
then repeats each audit whose checks passed (`policy`), and `advice` finds a check for each that got through.
"""
