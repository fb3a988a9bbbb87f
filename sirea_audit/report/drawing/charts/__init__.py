"""Charts as SVG that needs no script, style sheet or image, so that it survives a strict page policy."""
