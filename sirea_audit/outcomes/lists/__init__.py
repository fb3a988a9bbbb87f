"""Outcomes from ranked lists, scored against held-out items.

`held_out` says which rows are tested, in which `folds`. `evaluation` has each model rank them (`rankings`,
`ranks`) and scores the lists (`utility`). `source` puts that in the table, with its `columns` and `doubts`.
"""
