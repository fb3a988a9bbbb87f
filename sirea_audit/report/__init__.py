"""A run as JSON, HTML, Markdown and terminal text. All drawing is here, and nothing here asks a model.

`finish` gathers a run's results and checks into one `Run`, which is what `results.json` holds. Every other
output is drawn from that, so they agree, and a stored run can be drawn again.
"""
