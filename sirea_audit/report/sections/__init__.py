"""The parts of the page, each from the content of `results.json` to blocks."""
