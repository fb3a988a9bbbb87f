"""The group audits' part of the page."""
