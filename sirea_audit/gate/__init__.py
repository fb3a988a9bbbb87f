"""Verdicts, assertions and baselines."""
