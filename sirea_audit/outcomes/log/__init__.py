"""Outcomes from a log of impressions.

A `request` is what the caller asked for. `layout`, `slates`, `events` and `outcome` tell how the log is
written, and `inputs` gathers that with the users and the items. `scan` goes through the rows,
`impressions` codes each batch and adds it to a `tally`, and `arms` cuts the tally into the `evidence` that
`read` returns. `source` makes the table of outcomes from it, with the `doubts` of a log or an `experiment`.
"""
