import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "how-to" / "what-is-shown.md"


def test_the_examples_run(capsys):
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), {})
    assert "popularity" in capsys.readouterr().out
