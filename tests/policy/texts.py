"""Pieces of policy files, for the data in `conftest.py`."""

DATA = '[data]\ntest = "test.csv"\nusers = "users.csv"\nitems = "items.csv"\n'
AUDIT = '[audit]\nby = "gender"\nitem_groups = "genre"\n'
RATIO = '[[rule]]\nmeasure = "ratio"\nat_least = 0.8\n'
EXPOSURE = '[[rule]]\nmeasure = "exposure"\nreference = "parity"\nat_least = 0.7\n'
REGRESSION = '[[rule]]\nmeasure = "ratio"\nagainst = "live"\nmax_drop = 0.05\n'
WAIVER = 'waiver = { reason = "ticket 412", until = 2999-03-01, limit = 0.5 }\n'
LOG = '[data]\nlog = "log.csv"\nusers = "users.csv"\n[audit]\nby = "gender"\narm = "arm"\n'


def models(candidate):
    return f'[models]\nlive = "live.csv"\ncandidate = "{candidate}.csv"\n'


FAIR = DATA + models("same") + AUDIT
UNFAIR = DATA + models("unfair") + AUDIT


def verdicts(checks):
    return [(check["model"], check["verdict"]) for check in checks]
