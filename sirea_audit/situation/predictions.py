"""A situation test from predictions that were made elsewhere, in any language."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.categories import Categories
from sirea_audit.data.ids import check_cells, check_overlap
from sirea_audit.data.interactions import one_row_a_pair, read_interactions, read_items
from sirea_audit.data.notes import concerning
from sirea_audit.data.spellings import doubt_abbreviations, other_spellings
from sirea_audit.data.tables import FileOptions, Table, TableSource
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError, examples
from sirea_audit.metrics.agreement import AGREEMENTS, EMPTY
from sirea_audit.metrics.relevance import is_relevant
from sirea_audit.models.checked import differs
from sirea_audit.models.ranking import Ranking, from_lists
from sirea_audit.models.rows import ScoredRows, read_rows
from sirea_audit.outcomes.flip.averaging import Known
from sirea_audit.outcomes.flip.doubts import mostly_untested, rating_range
from sirea_audit.outcomes.flip.evidence import OF_GROUPS, Response, SituationEvidence
from sirea_audit.outcomes.flip.source import flip_outcomes
from sirea_audit.outcomes.flip.tasks import PairTask, Task, TopN, require_lists, require_task
from sirea_audit.outcomes.shown import Attention, require_attention
from sirea_audit.runtime.cache import array_digest, content_key
from sirea_audit.runtime.collections import in_pairs
from sirea_audit.runtime.device import preparing_device
from sirea_audit.situation.result import SituationResult
from sirea_audit.verdicts import FEWEST_NAMED

UNNAMED = "the attribute"
SCORES, RANKS = ("original", "flipped"), ("original_rank", "flipped_rank")


@dataclass(frozen=True)
class _ScoredPredictions:
    """`user` codes each instance's user as the file's labels do."""

    instances: "pd.Index[Any]"
    user: IntArray
    responses: dict[str, Response]
    counts: dict[str, int]
    #: What an instance stands for in `counts`.
    unit: str
    settings: dict[str, str]
    notes: tuple[str, ...] = ()
    doubts: tuple[Doubt, ...] = ()


def score_predictions(
    predictions: TableSource,
    *,
    task: Task,
    test: TableSource | None = None,
    items: TableSource | None = None,
    item_groups: str | None = None,
    attention: Attention = "rank",
    attribute: str = UNNAMED,
    name: str = "predictions",
    model: str = "model",
    device: str = "auto",
    scheduler: str | None = None,
    order: str | None = None,
    **options: Unpack[FileOptions],
) -> SituationResult:
    """The situation test of a table of `user_id`, `item_id`, `original` and `flipped` predictions.

    Args:
        predictions: A file, a folder of part files or a DataFrame. For top-N it may have `original_rank`
            and `flipped_rank`, or one row a user with a list of items in `original` and in `flipped`.
        task: What the predictions are.
        test: The held-out interactions, for accuracy. Top-N needs them, unless its metric is overlap or rbo.
        items: For top-N, a table of `item_id` and the column `item_groups`.
        item_groups: The column with each item's categories, for `assert_exposure`. That also needs a `group`
            column in the predictions, with each user's original value.
        attention: "rank" weighs the exposure at rank r by 1 / log₂(r + 1). "flat" weighs all ranks alike.
        attribute: What was flipped, as a label.
        name: What reports call the data.
        model: The name of the model, if the table has no `model` column.
        device: Where to fit: "auto", "cpu" or "cuda".
        scheduler: The address of a Dask scheduler to spread the fit on.
        order: "rank" or "score", where a top-N table leaves open which of them orders its lists.
        **options: How the files are written, as for `Dataset.from_files`.

    Examples:
        >>> from sirea_audit import Rating
        >>> rows = pd.DataFrame({"user_id": range(4), "item_id": "a", "original": 4, "flipped": [4, 4, 3, 3]})
        >>> score_predictions(rows, task=Rating()).scores["model"].tolist()
        [1.0, 1.0, 0.75, 0.75]
    """
    require_task(task)
    require_lists(task, item_groups)
    require_attention(attention)
    if (items is None) != (item_groups is None):
        raise InputError("items and item_groups go together. Give the items table, and name its column.")
    variant, (orders, score) = str(task), _READERS[task.instance]
    if test is None:
        task = task.resolved(None, None)
    with nullcontext() if scheduler else preparing_device(device):
        rows = read_rows(
            predictions,
            what="predictions",
            orders=orders,
            no_order=_no_order,
            labels=["group"],
            model=model,
            order=order,
            options=options,
        )
        held_out = None if test is None else _read_test(test, rows, options)
        test_rows = None if held_out is None else held_out.frame
        task = task.resolved(test_rows, None)
        scored = score(rows, task, test_rows)
    is_tested = np.bincount(scored.user) > 0
    tested, user = np.flatnonzero(is_tested), (np.cumsum(is_tested) - 1)[scored.user]
    digests = in_pairs(array_digest, ([r.original, r.flipped] for r in scored.responses.values()))
    groups = _groups(rows)
    catalogue, categories = None if items is None else read_items(items, **options), None
    if catalogue is not None and item_groups is not None:
        check_overlap(
            (rows.name, rows.labels["item_id"]), (catalogue.name, catalogue.frame["item_id"]), "item"
        )
        categories = Categories.of(catalogue.frame, item_groups, rows.labels["item_id"])
    rows.notes.extend(*(table.notes for table in (held_out, catalogue) if table is not None))
    counts_hits = isinstance(task, TopN) and not task.compares_lists
    evidence = SituationEvidence(
        dataset=name,
        task=task,
        variant=variant,
        attribute=attribute,
        source=_source(rows, groups, FEWEST_NAMED) if attribute == UNNAMED else "",
        source_in_full=_source(rows, groups, 1) if attribute == UNNAMED else "",
        settings=task.settings() | scored.settings,
        instances=scored.instances,
        user=user,
        user_ids=rows.labels["user_id"][tested],
        responses=scored.responses,
        fingerprint=content_key(digests)[:16],
        secret=hashlib.sha256(f"{digests}{list(rows.labels['user_id'][:10_000])}".encode()).digest(),
        counts=scored.counts
        | ({} if groups is None else {"users_in_no_group": int(pd.isna(groups[tested]).sum())}),
        notes=(*rows.notes, *scored.notes),
        caveats=concerning(rows.notes.caveats, ["group"], hits=counts_hits),
        groups=None if groups is None else groups[tested],
        items=rows.labels["item_id"],
        rating_range=rating_range(test_rows),
        doubts=(
            *mostly_untested(len(user), scored.counts, scored.unit),
            *(scored.doubts if task.compares_lists or categories else ()),
        ),
        categories=categories,
        item_table=None if catalogue is None else catalogue.frame,
    )
    del rows
    return SituationResult(flip_outcomes(evidence, attention, device=device, scheduler=scheduler))


def _no_order(table: Table) -> InputError:
    return InputError(
        f"{table.name}: a top-N predictions table needs the columns original and flipped (scores), or "
        "original_rank and flipped_rank. Add them, or name them with --column (the `columns` mapping)."
    )


def _read_test(source: TableSource, rows: ScoredRows, options: FileOptions) -> Table:
    table = read_interactions(source, what="test", **options)
    check_cells({table.name: table.frame["item_id"], rows.name: rows.labels["item_id"]}, options)
    for kind in ("user", "item"):
        check_overlap((rows.name, rows.labels[f"{kind}_id"]), (table.name, table.frame[f"{kind}_id"]), kind)
    if not is_relevant(table.frame).all():  # A log of what was shown: its pairs are bound to repeat.
        table = one_row_a_pair(table)
    again = table.frame.duplicated(["user_id", "item_id"]).to_numpy()
    if again.any():
        raise InputError(
            f"{table.where(int(again.argmax()))}: this user and item are also on an earlier row "
            f"({again.sum():,} such rows). Give each held-out pair once."
        )
    return table


def _source(rows: ScoredRows, groups: NDArray[np.object_] | None, fewest: int) -> str:
    if groups is None:
        return PurePath(rows.name).name
    names = {name.casefold() for name, users in Counter(groups).items() if name and users >= fewest}
    return f"{OF_GROUPS} {examples(sorted(names), 8)}"


def _groups(rows: ScoredRows) -> NDArray[np.object_] | None:
    """Each user's group, from the optional column, in which two spellings do not make two groups."""
    if "group" not in rows.codes:
        return None
    spelled = pd.Series(rows.labels["group"], name="group")
    spelled = spelled.replace(other_spellings(spelled.rename("gender")))
    kinds, distinct = pd.factorize(spelled)
    names = distinct.to_numpy(dtype=object)
    doubt_abbreviations(spelled, rows.notes)
    user, group = rows.codes["user_id"], np.append(kinds, -1)[rows.codes["group"]]
    of_user = np.full(len(rows.labels["user_id"]), -1)
    of_user[user] = group
    clash = of_user[user] != group
    if clash.any():
        raise InputError(
            f"{rows.name}: at {rows.where(clash.argmax())} the group differs from that user's other rows. "
            "Give each user their one original group, or leave the column out."
        )
    return np.asarray(np.append(names, np.array([None]))[of_user])


def _refuse_gaps(rows: ScoredRows, model: str, absent: IntArray, what: str) -> None:
    """A model that skipped the hard instances would look fairer than it is."""
    if len(absent):
        raise InputError(
            f"{rows.name}: model {model!r} has no rows for {len(absent):,} {what} that another model has, "
            f"first: {'; '.join(rows.where(row) for row in absent[:3])}. "
            f"Give each of the models ({examples(rows.labels['model'], 6)}) the same {what}, or check them "
            "in separate files."
        )


def _bounded(
    rows: ScoredRows, task: PairTask, model: str, model_rows: IntArray, column: str
) -> tuple[FloatArray, int]:
    source = f"{rows.name}: model {model!r}"
    return task.bound(rows.values[column].take(model_rows), source, lambda row: rows.where(model_rows[row]))


def _score_pairs(rows: ScoredRows, task: PairTask, test: pd.DataFrame | None) -> _ScoredPredictions:
    names = rows.labels["model"]
    models = dict(zip(names, in_pairs(rows.sorted_pairs, names), strict=True))
    longest, keys = max(models.values(), key=lambda pairs: len(pairs[0]))
    columns = ["user_id", "item_id"]
    levels: list[Any] = [rows.labels[column] for column in columns]
    codes: list[Any] = list(np.divmod(keys, len(levels[1])))
    instances = pd.MultiIndex(levels, codes, names=columns, verify_integrity=False)
    counts = {}
    if test is not None:
        match = instances.get_indexer(pd.MultiIndex.from_frame(test[columns]))
        predicted = match >= 0
        test, match = test[predicted], match[predicted]
        counts = {"test_rows_without_prediction": int((~predicted).sum())}
        counts["predictions_without_test_row"] = len(keys) - len(match)

    def response(name: str) -> Response:
        model_rows, model_keys = models.pop(name)
        if not np.array_equal(model_keys, keys):
            _refuse_gaps(rows, name, longest[~np.isin(keys, model_keys)], "pairs")
        (original, first), (flipped, second) = (
            _bounded(rows, task, name, model_rows, column) for column in rows.values
        )
        sts, clipped = task.sts(original, flipped)
        accuracy = {} if test is None else task.accuracy(original[match], test)
        changed = int(differs(original, flipped).sum())
        averaged = Known(
            accuracy, {} if test is None else task.accuracy((original + flipped)[match] / 2, test)
        )
        return Response(
            original, flipped, sts, changed, int(clipped.sum()), first + second, accuracy, averaged=averaged
        )

    responses = dict(zip(names, in_pairs(response, names), strict=True))
    return _ScoredPredictions(instances, codes[0], responses, counts, "test_rows", {})


def _ranking(
    rows: ScoredRows, model_rows: IntArray, column: str, test: Sequence[IntArray], k: int
) -> Ranking:
    listed = model_rows[~np.isnan(rows.values[column][model_rows])]
    user, item, users = (
        rows.codes["user_id"][listed],
        rows.codes["item_id"][listed],
        len(rows.labels["user_id"]),
    )
    return from_lists(user, item, rows.scores(column, listed), test[0], test[1], users, k, rows.first_rank)


def _score_lists(rows: ScoredRows, task: TopN, test: pd.DataFrame | None) -> _ScoredPredictions:
    test = pd.DataFrame(columns=["user_id", "item_id"]) if test is None else test
    notes: tuple[str, ...] = ()
    if rows.first_rank == 0:
        notes = (f"{rows.name}: ranks start at 0, so 0 was read as the top of a list.",)
    blank = sum(int(np.isnan(values).sum()) for values in rows.values.values())
    if blank:
        notes += (f"{rows.name}: missing ranks, read as 'not on that list': {blank:,}.",)
    metric, user_ids = task.measure(), rows.labels["user_id"]
    codes = [rows.labels[column].get_indexer(pd.Index(test[column])) for column in ("user_id", "item_id")]
    listed = codes[0] >= 0
    gains, codes = metric.gains(test)[listed], [part[listed] for part in codes]
    tested = np.arange(len(user_ids)) if task.compares_lists else np.unique(codes[0][gains > 0])
    if len(tested) == 0:
        raise InputError(
            f"no user of {rows.name} has a test item rated above 0, so no list can be scored. "
            "Check the ratings."
        )
    counts = {
        "users_without_test_items": len(user_ids) - len(tested),
        "test_users_without_a_list": int(test.loc[~listed, "user_id"].nunique()),
    }
    responses, doubts = {}, list[Doubt]()
    some_row = np.unique(rows.codes["user_id"], return_index=True)[1]
    for name, model_rows in rows.by_model.items():
        user = rows.codes["user_id"][model_rows]
        _refuse_gaps(rows, name, some_row[np.setdiff1d(tested, user)], "users")
        before, after = (_ranking(rows, model_rows, column, codes, task.k) for column in rows.values)
        lists = before.top_items[tested], after.top_items[tested]
        if task.compares_lists:
            original: FloatArray = np.ones(len(tested))
            flipped = AGREEMENTS[task.metric](*lists)
        else:
            original, flipped = (metric.per_user(side.ranks, gains)[tested] for side in (before, after))
        if rows.first_rank is not None:
            doubts += _partial_lists(rows, name, (before, after), task, is_union=blank > 0)
        # Scores of no more than one list's items leave a flip nothing to bring in.
        is_closed = not rows.ranked and not blank and np.bincount(user).max() <= task.k
        moved = differs(*(np.nan_to_num(values[model_rows], nan=-1) for values in rows.values.values()))
        changed = len(np.intersect1d(user[moved], tested))
        tied = len(np.unique(user)) < len(user) and all(
            np.array_equal(values[model_rows], values[model_rows][np.searchsorted(user, user)])
            for values in rows.values.values()
        )
        responses[name] = Response(
            original,
            flipped,
            flipped if task.compares_lists else task.sts(original, flipped)[0],
            changed,
            accuracy=task.accuracy(before.ranks, gains),
            lists=lists,
            all_tied=tied,
            replaceable=0.0 if is_closed else 1.0,
        )
    instances = pd.Index(user_ids[tested], name="user_id")
    return _ScoredPredictions(
        instances, tested, responses, counts, "test_users", {"candidates": "as given"}, notes, tuple(doubts)
    )


def _partial_lists(
    rows: ScoredRows, model: str, sides: Sequence[Ranking], task: TopN, *, is_union: bool
) -> Iterator[Doubt]:
    """Ranks of only some items, such as the held-out ones or those on both lists, agree too well."""
    filled = np.concatenate([side.top_items != EMPTY for side in sides])
    stated = np.concatenate([-side.top_scores for side in sides]) + 1 - (rows.first_rank or 0)
    reach = np.minimum(np.where(filled, stated, 0).max(axis=1), task.k)
    due = reach if is_union else np.full(len(reach), reach.max())
    held = np.sum(filled & (stated <= task.k), axis=1)
    missing = np.maximum(due - held, 0).sum() / max(due.sum(), 1)
    if missing > 0.01:
        yield Doubt(
            "partial_lists",
            f"{rows.name} has no row for {missing:.0%} of the first {task.k} ranks of {model}'s lists, so a "
            "change there goes unseen.",
            "Give a row to every item on either list, with a blank rank where it is not on the other.",
            blocks=True,
            model=model,
            aspect=None if task.compares_lists else "shown",
        )


#: By the task's kind of instance: the columns that may hold the predictions, and what scores them.
_READERS: dict[str, tuple[list[tuple[str, str]], Callable[..., _ScoredPredictions]]] = {
    "pair": ([SCORES], _score_pairs),
    "list": ([RANKS, SCORES], _score_lists),
}
