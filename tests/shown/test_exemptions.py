import json

import numpy as np
import pytest

from sirea_audit import InputError, Rule
from tests.shown.worlds import GENRES, World

WORLD = World(6000)
BAND = np.array(["minor", "adult", "senior"])[np.arange(6000) // 2 % 3]
WORLD.users["band"] = BAND
RATING = {"category": "horror", "group": "minor", "reason": "age rating"}


@pytest.fixture(scope="module")
def result():
    lists = {
        "live": WORLD.lists(),
        "lawful": WORLD.lists(BAND == "minor", horror=0),
        "seniors too": WORLD.lists(BAND != "adult", horror=0),
        "comedy too": WORLD.lists(BAND == "minor", horror=0, comedy=0),
    }
    return WORLD.audit(lists, by=["gender", "band"])


def check(result, model, exempt, **limit):
    limit = limit or {"at_least": 0.6}
    return Rule("exposure", model=model, exempt=exempt, **limit).evaluate(result)[0]


@pytest.mark.parametrize("limit", [{}, {"max_drop": 0.35, "against": "live", "by": "band"}])
def test_an_exemption_excuses_its_own_group_and_category_alone(result, limit):
    assert check(result, "lawful", None, **limit).verdict == "fail"
    assert check(result, "lawful", [RATING], **limit).verdict == "pass"
    assert check(result, "seniors too", [RATING], **limit).verdict == "fail"
    assert check(result, "comedy too", [RATING], **limit).verdict == "fail"


def test_one_cell_of_an_intersection_excuses_no_other(result):
    girls = RATING | {"group": "F × minor"}
    assert check(result, "lawful", [girls], at_least=0.6, by=["gender", "band"]).verdict == "fail"


@pytest.mark.parametrize(
    "exempt",
    [
        [RATING | {"category": "horor"}],
        [RATING | {"group": "minors"}],
        [RATING | {"reason": " "}],
        [RATING | {"reason": None}],
        [{"category": "horror", "group": "minor"}],
        [RATING | {"until": "May"}],
        RATING,
        ["horror:minor:age rating"],
        [RATING | {"category": genre, "group": group} for genre in GENRES for group in "FM"],
    ],
)
def test_a_faulty_exemption_is_an_error(result, exempt):
    with pytest.raises(InputError, match="exempt"):
        check(result, "live", exempt)


def test_a_name_that_two_attributes_share_must_say_which():
    users = WORLD.users.assign(
        minor=np.where(BAND == "minor", "yes", "no"), woman=np.where(WORLD.women, "yes", "no")
    )
    lists = {"m": WORLD.lists(BAND == "minor", horror=0)}
    result = WORLD.audit(lists, WORLD.data(users=users), by=["minor", "woman"])
    with pytest.raises(InputError, match="minor=yes"):
        check(result, "m", [RATING | {"group": "yes"}])
    assert check(result, "m", [RATING | {"group": "minor=yes"}]).verdict == "pass"
    assert check(result, "m", [RATING | {"group": "woman=yes"}]).verdict == "fail"


def test_under_a_flip_the_group_is_a_value_of_the_attribute():
    result = WORLD.flip({"m": {"F": WORLD.lists(BAND != "", horror=0), "M": WORLD.lists()}})
    verdicts = [check(result, "m", [RATING | {"group": group}], at_least=0.4).verdict for group in "FM"]
    assert verdicts == ["pass", "fail"]


def test_the_command_stores_and_shows_it(cli, tmp_path):
    tables = {
        "m": WORLD.lists(BAND == "minor", horror=0),
        "test": WORLD.test,
        "users": WORLD.users,
        "items": WORLD.items,
    }
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    arguments = ["groups", tmp_path / "m.csv", "--by=band", "--item-groups=genres", "--min-exposure=0.6"]
    arguments += [f"--{name}={tmp_path / name}.csv" for name in ("test", "users", "items")]
    arguments += ["--reference=parity", "--accept=no_better_than_chance", "--out", tmp_path / "out"]
    assert cli(*arguments, "--exempt", "horror:minor")[0] == 2
    assert cli(*arguments, "--exempt", "horror:minor:law: section 12")[0] == 0
    stored = json.loads((tmp_path / "out/results.json").read_text())
    assert stored["checks"][0]["exemptions"] == [RATING | {"reason": "law: section 12"}]
    assert "law: section 12" in (tmp_path / "out/index.html").read_text()
