"""The records of `results.json` that belong to one kind of audit."""
