"""Adapters and built-in models."""
