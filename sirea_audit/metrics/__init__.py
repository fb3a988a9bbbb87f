"""Ranking and error metrics, as functions of arrays. They give plain values: `stats` adds the intervals."""
