"""Who is hurt when a check does not pass, where the harm is largest, and what to try.

A `Slicer` turns a table of outcomes into rows to search: `groups` for different people, `flips` under a flip.
`conditions` turns columns into conditions, such as "age >= 45", and a segment is a few of those together.
`search` proposes segments on one half of the users. `finder` tests each on the other half, with
Bonferroni's allowance for their number, so the search's own luck cannot pass for evidence.
"""
