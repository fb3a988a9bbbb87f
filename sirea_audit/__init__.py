"""Fairness audits for recommender systems."""
