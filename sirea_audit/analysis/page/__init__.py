"""The part of the page that compares situation tests."""
