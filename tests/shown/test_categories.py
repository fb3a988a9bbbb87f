import numpy as np
import pandas as pd
import pytest

from sirea_audit import InputError
from sirea_audit.data.categories import Categories


def categories(*cells):
    ids = [f"i{n}" for n in range(len(cells))]
    items = pd.DataFrame({"item_id": ids, "genres": pd.Series(cells, dtype=object)})
    return Categories.of(items, "genres", pd.Index([*ids, "not listed"]))


def carried(found):
    return [[found.names[at] for at in np.flatnonzero(row)] for row in found.matrix.toarray()]


def test_an_item_has_several_categories_or_none():
    found = categories("a|b", ["b", "c"], np.array(["c"]), " a | a |", None, np.nan, "", [])
    assert carried(found) == [["a", "b"], ["b", "c"], ["c"], ["a"], [], [], [], [], []]


@pytest.mark.parametrize("cell", ["['a', \"b's\"]", '["a","b\'s"]', "['a' \"b's\"]", "[a, b's]"])
def test_a_list_that_was_saved_as_text_is_a_list(cell):
    assert carried(categories(cell, "[]")) == [["a", "b's"], [], []]


def test_a_comma_joins_categories_only_if_its_parts_recur():
    assert categories("Food, drink", "Home; garden", "Toys").joined == []
    assert categories("Action, Comedy", "Action", "Comedy;Drama").joined == ["Action, Comedy"]


def test_spellings_are_merged_and_numbers_keep_their_order():
    assert categories("Sci Fi", "sci  fi", "Sci Fi", 10, 2.0, "2").names == ("2", "10", "Sci Fi")


def test_a_share_is_a_fraction_of_the_places_and_counts_each_category():
    shares = categories("a|b", "b", None).shares(
        np.array([0, 0, 0, 2]), np.array([0, 1, 2, 1]), np.array([4, 0, 2])
    )
    assert shares.toarray().tolist() == [[0.25, 0.5], [0, 0], [0, 0.5]]


@pytest.mark.parametrize(
    ("only", "advice"), [(["Senoir"], "Use 'Senior'"), ([], "no category would be checked")]
)
def test_an_only_that_matches_nothing_is_refused(only, advice):
    with pytest.raises(InputError, match=advice):
        categories("Senior", "Junior").select(only)
