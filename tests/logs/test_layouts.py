"""Logs as companies keep them. Each must give what pandas gives on the plain table that it was made from."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sirea_audit import InputError, Rule, log_audit
from sirea_audit.data.reading import columnar
from sirea_audit.outcomes.log import layout

PAGES, PAGE_LENGTH = 900, 5


@pytest.fixture(scope="module")
def users():
    return pd.DataFrame({"user_id": np.arange(1, 121), "gender": ["F", "M"] * 60})


@pytest.fixture(scope="module")
def items():
    return pd.DataFrame({"item_id": np.arange(100, 500), "genre": ["a", "b", "a|c", None] * 100})


@pytest.fixture(scope="module")
def plain():
    rng = np.random.default_rng(0)
    user = np.repeat(rng.integers(1, 121, PAGES), PAGE_LENGTH)
    return pd.DataFrame(
        {
            "page": np.repeat(np.arange(PAGES), PAGE_LENGTH),
            "user_id": user,
            "item_id": np.concatenate(
                [100 + rng.choice(400, PAGE_LENGTH, replace=False) for _ in range(PAGES)]
            ),
            "position": np.tile(np.arange(1, PAGE_LENGTH + 1), PAGES),
            "clicked": (rng.random(len(user)) < np.where(user % 2, 0.1, 0.3)).astype(int),
        }
    )


def rates(log, users, outcome="clicked"):
    by_user = log.merge(users).groupby(["gender", "user_id"])[outcome].mean()
    return pytest.approx(by_user.groupby("gender").mean().tolist())


def read_rates(result):
    return result.by_group()["estimate"].tolist()[:2]


def shares(log, users, items, weight):
    carried = items.set_index("item_id")["genre"].str.get_dummies().loc[log["item_id"]]
    weighed = carried.reset_index(drop=True).mul(weight, axis=0).groupby(log["user_id"]).sum()
    by_user = weighed.div(weight.groupby(log["user_id"]).sum(), axis=0)
    return pytest.approx(by_user.groupby(users.set_index("user_id")["gender"]).mean().to_numpy())


def read_shares(log, users, items, **options):
    result = log_audit(log, users, by="gender", items=items, item_groups="genre", **options)
    return result.exposure_by_group()["share"].unstack().T.to_numpy()


def pages(plain, **columns):
    """A row a page. Each argument makes a cell from the page's rows."""
    rows = [
        {"user_id": page["user_id"].iloc[0], **{name: cell(page) for name, cell in columns.items()}}
        for _, page in plain.groupby("page")
    ]
    return pd.DataFrame(rows)


def shown(page):
    return page["item_id"].tolist()


def clicked(page):
    return page["item_id"][page["clicked"] == 1].tolist()


def joined(separator, cell):
    return lambda page: separator.join(map(str, cell(page)))


def marked(page):
    return [f"{item}-{click}" for item, click in zip(page["item_id"], page["clicked"], strict=True)]


SLATES = {
    "marked": {"history": lambda page: "101 102", "impressions": joined(" ", marked)},
    "marked list": {"slate": marked},
    "side by side": {"history": lambda page: [101], "inview": shown, "ids_clicked": clicked},
    "bars": {"item_id": joined("|", shown), "clicked": joined("|", clicked)},
    "json": {"shown": lambda page: json.dumps(shown(page)), "clicks": lambda page: json.dumps(clicked(page))},
    "parallel": {"items": shown, "clicked": lambda page: page["clicked"].tolist()},
    "parallel text": {"items": joined(" ", shown), "labels": joined(" ", lambda page: page["clicked"])},
    "records": {"items": lambda page: page[["item_id", "clicked"]].to_dict("records")},
}


@pytest.mark.parametrize("kind", SLATES)
def test_a_row_a_page(plain, users, items, kind, tmp_path):
    plain = plain[plain["page"] < 300]
    users = users[users["user_id"].isin(plain["user_id"])]
    log = pages(plain, **SLATES[kind])
    if isinstance(log.iloc[0, -1], str):
        log.to_csv(log := tmp_path / "log.csv", index=False)
    assert read_rates(log_audit(log, users, by="gender")) == rates(plain, users)
    assert read_shares(log, users, items) == shares(plain, users, items, 1 / np.log2(plain["position"] + 1))


@pytest.mark.parametrize("write", [list, json.dumps, lambda cells: " ".join(map(str, cells))])
def test_a_list_beside_the_page_gives_the_positions(plain, users, items, tmp_path, write):
    plain = plain.head(1500).assign(position=lambda rows: PAGE_LENGTH + 1 - rows["position"])
    users = users[users["user_id"].isin(plain["user_id"])]
    log = pages(
        plain, slate=lambda page: write(marked(page)), position=lambda page: write(page["position"].tolist())
    )
    if write is not list:
        log.to_csv(log := tmp_path / "log.csv", index=False)
    assert read_shares(log, users, items) == shares(plain, users, items, 1 / np.log2(plain["position"] + 1))


def test_a_list_of_positions_that_does_not_fit_its_page_is_a_warning(plain, users):
    log = pages(plain.head(500), slate=marked, position=lambda page: [2, 1])
    warnings = log_audit(log, users, by="gender").outcomes.origin.warnings
    assert any("position" in warning for warning in warnings)


def test_a_page_with_the_one_item_that_was_clicked(plain, users, tmp_path):
    once = plain.assign(clicked=plain["clicked"] * (plain.groupby("page")["clicked"].cumsum() == 1))
    log = pages(once, items=joined(" ", shown), clicked_item=lambda page: next(iter(clicked(page)), np.nan))
    log.to_csv(tmp_path / "log.csv", index=False)
    assert read_rates(log_audit(tmp_path / "log.csv", users, by="gender")) == rates(once, users)


def test_two_lists_that_could_be_the_page_are_asked_about(plain, users):
    log = pages(plain.head(500), inview=shown, fetched=lambda page: [*shown(page), 7], ids_clicked=clicked)
    with pytest.raises(InputError, match="--column item_id"):
        log_audit(log, users, by="gender")
    result = log_audit(log, users, by="gender", columns={"item_id": "inview"})
    assert read_rates(result) == rates(plain.head(500), users)


def test_an_unmarked_entry_is_refused_at_its_line(plain, users, tmp_path):
    log = pages(plain.head(500), impressions=joined(" ", marked))
    log.loc[70, "impressions"] += " 123"
    log.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match="line 72: '123'"):
        log_audit(tmp_path / "log.csv", users, by="gender")


def stream(plain):
    """Every impression, and much later a second row for each click, which has no position."""
    clicks = plain[plain["clicked"] == 1].assign(position=np.nan)
    return pd.concat([plain.assign(clicked=0), clicks], ignore_index=True)


@pytest.mark.parametrize("name", ["impression_id", "RequestId"])
def test_a_click_joins_the_impression_whose_id_it_has(plain, users, monkeypatch, name):
    monkeypatch.setattr(columnar, "CHUNK_ROWS", 1000)
    log = stream(plain).rename(columns={"page": name})
    twice = pd.concat([log, log.tail(50)], ignore_index=True)
    result, expected = (log_audit(rows, users, by="gender") for rows in (twice, plain))
    assert read_rates(result) == rates(plain, users)
    pd.testing.assert_frame_equal(result.at_equal_positions(), expected.at_equal_positions())


@pytest.mark.parametrize("dropped", [[], ["item_id"], ["item_id", "position"]])
def test_a_pages_id_joins_nothing_in_a_plain_log(plain, users, dropped):
    log = plain.rename(columns={"page": "impression_id"}).drop(columns=dropped)
    assert read_rates(log_audit(log, users, by="gender")) == rates(plain, users)


@pytest.mark.parametrize("ids", ["of impressions", "of pages", "none"])
def test_clicks_that_name_no_item(plain, users, items, ids):
    named = {
        "of impressions": {"impression_id": plain.index},
        "of pages": {"request_id": plain["page"]},
        "none": {},
    }
    log = stream(plain.assign(**named[ids]))
    log["item_id"] = log["item_id"].mask(log["clicked"] == 1)
    result = log_audit(log, users, by="gender", items=items, item_groups="genre")
    assert read_rates(result) == rates(plain, users)


def test_clicks_that_repeat_their_impressions_need_no_id(plain, users):
    assert read_rates(log_audit(stream(plain), users, by="gender")) == rates(plain, users)


@pytest.mark.parametrize("order", ["views first", "clicks first", "shuffled"])
def test_a_stream_is_told_from_the_whole_log(plain, users, monkeypatch, order):
    monkeypatch.setattr(columnar, "CHUNK_ROWS", 800)
    log = stream(plain)
    if order == "clicks first":
        log = log.iloc[::-1]
    elif order == "shuffled":
        log = log.sample(frac=1, random_state=0)
    assert read_rates(log_audit(log.reset_index(drop=True), users, by="gender")) == rates(plain, users)


@pytest.mark.parametrize("catalogue", [5, 400])
def test_a_plain_log_in_the_order_of_its_outcome_is_no_stream(plain, users, monkeypatch, catalogue):
    monkeypatch.setattr(columnar, "CHUNK_ROWS", 400)
    log = plain.assign(item_id=plain["item_id"] % catalogue)
    log = log.sort_values("clicked", ascending=False, ignore_index=True)
    assert read_rates(log_audit(log, users, by="gender")) == rates(plain, users)


def test_events_with_no_item_and_no_known_impression_are_asked_about(plain, users):
    log = plain.assign(event=np.where(plain["clicked"], "click", "painted"))[["user_id", "event"]]
    with pytest.raises(InputError, match="--weight none"):
        log_audit(log, users, by="gender", outcome="event=click")
    assert read_rates(log_audit(log, users, by="gender", outcome="event", weight="none")) == rates(
        plain, users
    )


@pytest.mark.parametrize("catalogue", [2, 5, 12, 40])
def test_a_plain_log_that_repeats_its_items_is_no_stream(plain, users, catalogue):
    log = plain.assign(item_id=plain["item_id"] % catalogue)
    assert read_rates(log_audit(log, users, by="gender")) == rates(plain, users)


@pytest.mark.parametrize("outcome", ["event", "event=click", "event == 'CLICK'"])
@pytest.mark.parametrize("dropped", [[], ["item_id"]])
def test_named_events_give_clicks_per_view(plain, users, outcome, dropped):
    log = stream(plain)
    log["event"] = log.pop("clicked").map({0: "Impression", 1: "click"}).mask(log.index == 0, "impression.")
    others = log.head(300).assign(event=["purchase", "page_view", None] * 100)
    log = pd.concat([log, others]).iloc[::-1].reset_index(drop=True).drop(columns=dropped)
    assert read_rates(log_audit(log, users, by="gender", outcome=outcome)) == rates(plain, users)


def test_events_that_list_their_items(plain, users):
    def event(name, rows):
        return {
            "user_id": rows["user_id"].iloc[0],
            "event_name": name,
            "items": rows[["item_id"]].to_dict("records"),
        }

    plain = plain.head(1000)
    rows = [event("view_item_list", page) for _, page in plain.groupby("page")]
    rows += [event("select_item", page) for _, page in plain[plain["clicked"] == 1].groupby("page")]
    assert read_rates(log_audit(pd.DataFrame(rows), users, by="gender", outcome="event_name")) == rates(
        plain, users
    )


@pytest.mark.parametrize("names", [("view", "click"), ("skipped", "clicked")])
def test_a_row_that_has_its_final_outcome_is_one_impression(plain, users, names):
    log = plain.assign(action=np.array(names)[plain["clicked"]]).drop(columns="clicked")
    assert read_rates(log_audit(log, users, by="gender", outcome="action")) == rates(plain, users)


@pytest.mark.parametrize(
    ("outcome", "message"),
    [("event", "Say which"), ("event=click", "never 'click'"), ("event=addtocart,buy", "never 'buy'")],
)
def test_events_that_leave_the_outcome_open_are_asked_about(plain, users, outcome, message):
    log = plain.assign(event=np.array(["view", "addtocart", "transaction"])[plain["position"] % 3])
    with pytest.raises(InputError, match=message):
        log_audit(log, users, by="gender", outcome=outcome)


def test_the_impression_itself_is_no_outcome(plain, users):
    log = stream(plain)
    log["event"] = log.pop("clicked").map({0: "view", 1: "click"})
    with pytest.raises(InputError, match="event=click"):
        log_audit(log, users, by="gender", outcome="event=view")
    all_but_views = log_audit(log.drop(columns="item_id"), users, by="gender", outcome="event!=view")
    assert read_rates(all_but_views) == rates(plain, users)


@pytest.fixture(scope="module")
def coarse(plain):
    return plain.assign(item_id=100 + plain["item_id"] % 4, position=1 + plain["position"] // 4)


@pytest.mark.parametrize("totals", [False, True])
def test_counted_rows(coarse, users, items, totals):
    keys = ["user_id", "item_id", "position"]
    if totals:
        log = coarse.groupby(keys)["clicked"].agg(clicks="sum", impressions="size").reset_index()
    else:
        log = coarse.groupby([*keys, "clicked"]).size().reset_index(name="impressions")
    result = log_audit(log, users, by="gender")
    assert read_rates(result) == rates(coarse, users)
    assert result.by_group()["impressions"].sum() == len(coarse)
    assert read_shares(log, users, items) == shares(coarse, users, items, 1 / np.log2(coarse["position"] + 1))


def test_a_column_that_may_be_a_count_is_asked_about(coarse, users):
    log = coarse.groupby(["user_id", "item_id", "clicked"]).size().reset_index(name="n")
    with pytest.raises(InputError, match="--weight n"):
        log_audit(log, users, by="gender")
    assert read_rates(log_audit(log, users, by="gender", weight="n")) == rates(coarse, users)
    assert read_rates(log_audit(log, users, by="gender", weight="none")) == rates(log, users)
    with pytest.raises(InputError, match="row 4: n is blank"):
        log_audit(log.assign(n=log["n"].mask(log.index == 3)), users, by="gender", weight="n")


@pytest.mark.parametrize("name", ["count_star()", "f0_", "_col3", "size"])
def test_a_vague_name_is_asked_about_if_its_column_behaves_as_a_count(plain, coarse, users, name):
    log = coarse.groupby(["user_id", "item_id", "clicked"]).size().reset_index(name=name)
    with pytest.raises(InputError, match="--weight"):
        log_audit(log, users, by="gender")
    assert read_rates(log_audit(plain.assign(**{name: plain["position"]}), users, by="gender")) == rates(
        plain, users
    )


@pytest.mark.parametrize(("no", "yes"), [("false", "true"), ("N", "Y")])
def test_counted_rows_are_noticed_where_the_outcome_is_written_in_words(coarse, users, tmp_path, no, yes):
    log = coarse.groupby(["user_id", "item_id", "clicked"]).size().reset_index(name="f0_")
    log.assign(clicked=np.where(log["clicked"], yes, no)).to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match="--weight f0_"):
        log_audit(tmp_path / "log.csv", users, by="gender")
    result = log_audit(tmp_path / "log.csv", users, by="gender", weight="f0_")
    assert read_rates(result) == rates(coarse, users)


@pytest.mark.parametrize("name", ["count", "f0_"])
def test_a_count_that_is_1_in_the_first_rows_is_asked_about(plain, users, monkeypatch, name):
    monkeypatch.setattr(layout, "HEAD_ROWS", 100)
    log = plain.assign(**{name: 1})
    assert read_rates(log_audit(log.assign(plays=7), users, by="gender")) == rates(plain, users)
    log.loc[4000:, name] = 3
    with pytest.raises(InputError, match=f"row 4001.*--weight {name}"):
        log_audit(log, users, by="gender")
    repeated = plain.loc[plain.index.repeat(log[name])]
    assert read_rates(log_audit(log, users, by="gender", weight=name)) == rates(repeated, users)
    assert read_rates(log_audit(log, users, by="gender", weight="none")) == rates(plain, users)


@pytest.mark.parametrize("weight", [5, 2.5, 0.4])
@pytest.mark.parametrize("has_ids", [False, True])
def test_a_sampling_weight_is_asked_about(plain, users, weight, has_ids):
    log = plain.assign(sample_weight=np.where(plain["clicked"], 1, weight))
    if has_ids:
        log["impression_id"] = log.index
    with pytest.raises(InputError, match="--weight sample_weight"):
        log_audit(log, users, by="gender")
    sums = log.groupby("user_id")[["clicked", "sample_weight"]].sum()
    by_user = (sums["clicked"] / sums["sample_weight"]).rename("clicked").reset_index()
    assert read_rates(log_audit(log, users, by="gender", weight="sample_weight")) == rates(by_user, users)
    assert read_rates(log_audit(log.assign(sample_weight=1.0), users, by="gender")) == rates(plain, users)


@pytest.mark.parametrize("cell", ["1,200", "", "many"])
def test_a_faulty_count_does_not_hide_its_column(coarse, users, tmp_path, cell):
    log = coarse.groupby(["user_id", "item_id", "clicked"]).size().reset_index(name="impressions")
    log.assign(impressions=log["impressions"].mask(log.index == 3, cell)).to_csv(tmp_path / "log.csv")
    with pytest.raises(InputError, match="line 5"):
        log_audit(tmp_path / "log.csv", users, by="gender")


@pytest.mark.parametrize("how", ["sum", "max"])
def test_a_flag_that_may_be_a_total_is_asked_about(coarse, users, how):
    log = coarse.groupby(["user_id", "item_id"])["clicked"].agg(clicked=how, impressions="size").reset_index()
    with pytest.raises(InputError, match="--column clicks=clicked"):
        log_audit(log, users, by="gender")
    if how == "sum":
        result = log_audit(log, users, by="gender", outcome="clicks", columns={"clicks": "clicked"})
        assert read_rates(result) == rates(coarse, users)


def test_clicks_beside_what_they_may_be_a_total_of_are_asked_about(plain, users):
    log = plain.groupby("user_id")["clicked"].agg(clicks="sum", times_shown="size").reset_index()
    with pytest.raises(InputError, match="--weight times_shown"):
        log_audit(log, users, by="gender")


def test_an_items_own_count_is_no_weight(plain, users):
    log = plain.assign(impressions=plain["item_id"] * 3, views=plain["user_id"])
    assert read_rates(log_audit(log, users, by="gender")) == rates(plain, users)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("kind", ["Int64", float])
def test_rows_with_no_user_are_left_out_and_counted(plain, users, tmp_path, suffix, kind):
    is_signed_out = plain.index % 7 == 0
    log = plain.astype({"user_id": kind})
    log.loc[is_signed_out, "user_id"] = None
    getattr(log, f"to_{suffix}")(tmp_path / f"log.{suffix}", index=False)
    result = log_audit(tmp_path / f"log.{suffix}", users, by="gender")
    assert read_rates(result) == rates(plain[~is_signed_out], users)
    assert result.outcomes.origin.left_out == {"rows_with_no_user": is_signed_out.sum()}


def test_a_stream_that_can_be_read_only_once_loses_no_row(plain, users, monkeypatch):
    monkeypatch.setattr(columnar, "CHUNK_ROWS", 500)
    once = pa.Table.from_pandas(plain.merge(users)).to_reader(100)
    assert read_rates(log_audit(once, by="gender")) == rates(plain, users)


def test_a_log_with_no_user_at_all_is_refused(plain, users):
    with pytest.raises(InputError, match="--column user_id"):
        log_audit(plain.assign(user_id=None), users, by="gender")


def test_a_log_may_hold_the_attributes(plain, users, tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "CHUNK_ROWS", 500)
    log = plain.merge(users)
    log.loc[::9, "gender"] = None
    log.loc[log.index[log["user_id"] == 1][1], "gender"] = "M"
    log.to_csv(path := tmp_path / "all.csv")
    for result in (log_audit(log, by="gender"), log_audit(path, path, by="Gender")):
        assert read_rates(result) == rates(plain, users[1:])
    with pytest.raises(InputError, match="more than one position"):
        log_audit(log, by="position")
    with pytest.raises(InputError, match="--users"):
        log_audit(plain, by="gender")


def test_a_column_that_the_rates_do_not_need_stops_nothing(plain, users, tmp_path):
    log = plain.assign(position=plain["position"].mask(plain.index == 8, "banner"), score="high", date="soon")
    log.to_csv(tmp_path / "log.csv", index=False)
    result = log_audit(tmp_path / "log.csv", users, by="gender")
    assert read_rates(result) == rates(plain, users)
    blank = log_audit(plain.assign(position=plain["position"].mask(plain.index == 8)), users, by="gender")
    pd.testing.assert_frame_equal(result.at_equal_positions(), blank.at_equal_positions())


@pytest.mark.parametrize(
    ("rule", "by_hand"),
    [
        ("seconds>=30", lambda seconds: seconds >= 30),
        ("seconds < 5", lambda seconds: seconds < 5),
        ("seconds!=0", lambda seconds: seconds != 0),
        ("seconds=1,2", lambda seconds: seconds.isin([1, 2])),
        ("seconds/60", lambda seconds: (seconds / 60).clip(upper=1)),
        ("seconds", lambda seconds: seconds / 50),
    ],
)
def test_an_outcome_made_by_a_rule(plain, users, rule, by_hand):
    log = plain.assign(seconds=plain["clicked"] * (plain["item_id"] % 150))
    expected = rates(log.assign(made=by_hand(log["seconds"])), users, "made")
    assert read_rates(log_audit(log, users, by="gender", outcome=rule)) == expected


def test_an_amount_keeps_its_ratio_and_has_no_gap_to_pass_on(plain, users):
    log = plain.assign(seconds=100 + 900 * plain["clicked"])
    result = log_audit(log, users, by="gender", outcome="seconds")
    means = log.merge(users).groupby(["gender", "user_id"])["seconds"].mean().groupby("gender").mean()
    assert result.ratio().estimate == pytest.approx(means["F"] / means["M"])
    [check] = Rule("gap", at_most=0.9).evaluate(result)
    assert "scaled_outcome" in {doubt.code for doubt in check.doubts if doubt.blocks}


@pytest.mark.parametrize("rule", ["position>high", "position/0", "position>=1,2", "nothing>=1"])
def test_a_rule_that_means_nothing_is_refused(plain, users, rule):
    with pytest.raises(InputError):
        log_audit(plain, users, by="gender", outcome=rule)


@pytest.mark.parametrize("top", [0, 1])
def test_exposure_weighs_ranks_wherever_positions_start(plain, users, items, top):
    log = plain.assign(position=plain["position"] - 1 + top)
    assert read_shares(log, users, items) == shares(plain, users, items, 1 / np.log2(plain["position"] + 1))
    flat = shares(plain, users, items, plain["position"] * 0 + 1.0)
    assert read_shares(log, users, items, attention="flat") == flat
    assert read_shares(log.drop(columns="position"), users, items) == flat


def test_the_top_of_a_page_is_told_from_the_whole_log(plain, users, items, tmp_path):
    log = plain.assign(position=plain["position"] - 1)
    log[log["position"] > 0].to_csv(tmp_path / "part-0.csv", index=False)
    log[log["position"] == 0].to_csv(tmp_path / "part-1.csv", index=False)
    assert read_shares(tmp_path, users, items) == shares(
        plain, users, items, 1 / np.log2(plain["position"] + 1)
    )


@pytest.mark.parametrize("name", ["success", "status", "has_clicks"])
def test_a_name_that_only_ends_like_a_plural_is_no_total(coarse, users, name):
    log = coarse.groupby(["user_id", "clicked"]).size().reset_index(name="n")
    result = log_audit(log.rename(columns={"clicked": name}), users, by="gender", outcome=name, weight="n")
    assert read_rates(result) == rates(coarse, users)


@pytest.mark.parametrize("name", ["ms_played", "seconds_watched"])
def test_a_name_with_a_unit_is_an_amount(plain, users, name):
    log = plain.drop(columns="clicked").assign(**{name: 3000 * plain["clicked"]})
    women, men = rates(plain, users).expected
    assert log_audit(log, users, by="gender", outcome=name).ratio().estimate == pytest.approx(women / men)


def test_a_rule_holds_at_its_own_number_in_single_precision(plain, users):
    log = plain.drop(columns="clicked").assign(share=np.where(plain["clicked"], 0.7, 0.1).astype(np.float32))
    assert read_rates(log_audit(log, users, by="gender", outcome="share>=0.7")) == rates(plain, users)


def test_a_blank_is_no_success_under_a_rule_of_exclusion(plain, users):
    log = plain.drop(columns="clicked").assign(action=np.where(plain["clicked"], "play", "skip"))
    log.loc[7, "action"] = None
    with pytest.raises(InputError, match="row 8"):
        log_audit(log, users, by="gender", outcome="action!=skip")


@pytest.mark.parametrize(
    ("column", "option"), [("variant", "arm"), ("impressions", "weight"), ("count", "weight")]
)
def test_arms_or_counts_that_begin_in_a_later_part_are_refused(plain, users, tmp_path, column, option):
    plain[:2000].to_parquet(tmp_path / "part-0.parquet")
    later = plain[2000:].assign(browser="any")
    later.to_parquet(tmp_path / "part-1.parquet")
    assert read_rates(log_audit(tmp_path, users, by="gender")) == rates(plain, users)
    later.assign(**{column: 1 + later["user_id"] % 3}).to_parquet(tmp_path / "part-1.parquet")
    with pytest.raises(InputError, match=rf"part-1.*{column}"):
        log_audit(tmp_path, users, by="gender")
    assert read_rates(log_audit(tmp_path, users, by="gender", **{option: "none"})) == rates(plain, users)


def test_the_command_is_told_whether_the_day_comes_first(plain, users, cli, tmp_path):
    log = plain.merge(users)
    log.assign(date=np.where(log["page"] < 450, "01/03/2030", "02/03/2030")).to_csv(tmp_path / "log.csv")
    command = ["logs", tmp_path / "log.csv", "--by", "gender", "--period", "day", "--out", tmp_path / "out"]
    assert cli(*command)[0] == 2
    for flag, second_day in (("--day-first", "2030-03-02"), ("--month-first", "2030-02-03")):
        assert cli(*command, flag)[0] == 0
        assert second_day in (tmp_path / "out" / "results.json").read_text()


def test_a_total_may_be_named_in_camel_case(coarse, users):
    log = coarse.groupby(["user_id", "item_id"])["clicked"].agg(numClick="sum", n="size").reset_index()
    result = log_audit(log, users, by="gender", outcome="numClick", weight="n")
    assert read_rates(result) == rates(coarse, users)
