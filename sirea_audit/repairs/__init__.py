"""Mending a model that misses a rule on exposure, by lifting the scores of some categories of items.

`run` splits the users in two. On one part, `demands` turns the rules into shares to reach, and `fit` finds
the lifts that reach them, re-ranking each user's `candidates`. The other part goes through the gate's own
audit and rules, which give the `result`. `lifts` is the table, `serving` applies it to a model, and `stored`
is its file.
"""

from sirea_audit.repairs.result import RepairResult
from sirea_audit.repairs.run import repair
from sirea_audit.repairs.stored import Repair, load_repair

__all__ = ["Repair", "RepairResult", "load_repair", "repair"]
