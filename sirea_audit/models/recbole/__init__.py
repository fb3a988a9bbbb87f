"""Everything that knows about RecBole. Only `networks` and `checkpoint` import it."""
