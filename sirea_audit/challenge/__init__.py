"""Mutation testing for a fairness policy: plant known harms, and see which checks notice."""
