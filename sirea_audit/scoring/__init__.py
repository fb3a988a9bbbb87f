"""The model protocol, and checked calls to models that follow it."""
