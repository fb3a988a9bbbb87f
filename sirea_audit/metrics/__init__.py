"""Ranking and error metrics."""
