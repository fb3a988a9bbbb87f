"""Slices of a log: its arms hold different users, and a long one is sampled."""

import numpy as np
import pandas as pd
import pytest

import sirea_audit as sirea
from tests.slices.test_diagnosis import failure
from tests.slices.worlds import World, log_audit, same, top


def test_a_failure_names_the_group_the_segment_and_the_arm_at_fault():
    world = World(0, users=2000, items=40)
    treated = set(world.people["user_id"][::2])
    new, old = world.log("older women", shown=60, arm="candidate"), world.log(shown=60, arm="control")
    log = pd.concat([new[new["user_id"].isin(treated)], old[~old["user_id"].isin(treated)]])
    lines = failure(
        sirea.assert_group_ratio, sirea.log_audit(log, world.people, by="gender", arm="arm"), at_least=0.95
    )
    assert lines["worse off"].startswith("women (F): their rate of clicked is")
    assert "percentage points lower" in lines["worse off"]
    assert lines["most of all"].startswith("women of 45 and over: rate of clicked")
    assert (lines["found in"], lines["since control"].split(",")[0]) == ("candidate alone", "worse")


@pytest.mark.parametrize("planted", ["older women", "one genre"])
def test_a_long_log_is_searched_on_a_sample_of_its_users(monkeypatch, planted):
    monkeypatch.setattr("sirea_audit.outcomes.log.sample.MOST_ROWS", 60_000)
    found = top(log_audit(World(0, users=2000, items=40), planted))
    assert same(found.segment, planted)
    assert found.lower < 0.5 * 0.2 * np.exp(0.3**2 / 2) < found.upper, "half of the mean of log-normal rates"


def test_a_genre_that_is_never_shown_is_found_among_users_whom_the_table_lacks():
    world = World(0, users=600, items=40)
    log = world.log(shown=40)
    user, item = world.codes(log)
    log = log[~world.hit("one genre", world.people.iloc[user], item)]
    result = sirea.log_audit(log, world.people[50:], by="gender", items=world.films[1:], item_groups="genres")
    assert result.slices("model").loc[0, ["description", "outcome"]].tolist() == [
        "women, on Action",
        "share of the list",
    ]
