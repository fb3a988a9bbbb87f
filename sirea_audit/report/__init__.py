"""Results as HTML, Markdown and JSON."""
