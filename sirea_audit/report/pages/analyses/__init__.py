"""The parts of the page that compare situation tests and fits."""
