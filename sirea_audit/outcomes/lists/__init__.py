"""Outcomes from ranked lists, scored against held-out items."""
