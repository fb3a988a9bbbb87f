"""The three sources of outcomes: a flip, held-out lists and a log."""
