"""The machinery behind `read_table`: from bytes to typed columns."""
