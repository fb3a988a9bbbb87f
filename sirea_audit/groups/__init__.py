"""Utility by demographic group."""
