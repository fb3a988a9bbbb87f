"""Policy files: the data, the models and the rules of a gate, written as `*.fairness.toml`.

`keys.py` derives what a file may say from the signatures of the functions that it calls. `file.py` reads one
file, and `inheritance.py` joins it to those that it extends, so that it cannot loosen them. `loading.py` has
the `Policy` that pytest and the commands run, and `models.py` finds its models.

`suggest.py` chooses rules for a live model, with limits from `retraining.py`, and `writing.py` makes their
text.
"""
