"""`sirea-audit groups` on tiny files, beside the import of the libraries that it cannot do without."""

import pandas as pd

from benchmarks.programs import COMMAND, compare, python

LIBRARIES = "import pandas, pyarrow, scipy.special, typer, jinja2"


def test_groups_takes_at_most_one_and_a_half_times_its_imports(benchmark, tmp_path):
    users = pd.DataFrame({"user_id": range(60), "gender": ["F", "M"] * 30})
    users.to_csv(tmp_path / "users.csv", index=False)
    users[["user_id"]].assign(item_id=users["user_id"] % 7).to_csv(tmp_path / "test.csv", index=False)
    lists = users[["user_id"]].merge(pd.DataFrame({"item_id": range(5), "rank": range(1, 6)}), how="cross")
    lists.to_csv(tmp_path / "lists.csv", index=False)
    arguments = "groups lists.csv --test test.csv --users users.csv --by gender --max-gap 0.3 --out out"

    def in_turn():
        return [
            (python("-c", COMMAND, *arguments.split(), cwd=tmp_path), python("-c", LIBRARIES))
            for _ in range(5)
        ]

    assert compare(benchmark, *zip(*benchmark.pedantic(in_turn), strict=True)) <= 1.5
    assert (tmp_path / "out" / "index.html").exists()
