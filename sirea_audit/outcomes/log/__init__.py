"""Outcomes from a log of impressions."""
