"""Outcomes from asking a model about the same users with one attribute changed."""
