"""Outcomes from a log of impressions.

A `request` is what the caller asked for. `layout`, `slates`, `counts`, `events` and `outcome` tell how the
log is written, and `inputs` gathers that with the users and the items. `scan` goes through the rows, and
`impressions` codes each batch and adds it to a `tally`. `arms` cuts the tally into a column for each model,
and `source` makes the table of outcomes from those, with the `doubts` of a log or an `experiment`.
"""
