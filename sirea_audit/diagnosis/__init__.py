"""Where a harm is largest: segments of users and items, found on one half and measured on the other.

`conditions` turns columns into conditions, such as "age >= 45", and a segment is a few of those together.
`search` proposes segments on one half of the users. `finder` tests each on the other half, with
Bonferroni's allowance for their number, so the search's own luck cannot pass for evidence.
"""
