"""The one table of per-user outcomes, and the three sources that make it.

`flip/` asks a model about the same users with one attribute changed, `lists/` scores ranked lists against
held-out items, and `log/` tallies impressions. Each ends in a `source.py` that gives a `UserOutcomes`
(`table.py`). The other modules here work on that table, whichever source made it: they divide the users
into groups, compare the groups, and find reasons to doubt the comparison. Nothing here knows of measures.
"""
