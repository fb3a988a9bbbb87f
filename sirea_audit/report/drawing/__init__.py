"""The blocks and charts from which every kind of audit builds its part of the page."""
