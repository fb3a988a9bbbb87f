"""A situation test from predictions that were made elsewhere, in any language."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.ids import check_overlap
from sirea_audit.data.interactions import read_interactions
from sirea_audit.data.tables import FileOptions, Table, TableSource
from sirea_audit.errors import InputError, examples
from sirea_audit.metrics.accuracy import precision_and_recall, rmse
from sirea_audit.metrics.ranking import UNRANKED
from sirea_audit.runtime.cache import array_digest, content_key
from sirea_audit.runtime.device import resolve_device
from sirea_audit.scoring.checked import differs
from sirea_audit.scoring.ranking import Ranking, from_lists
from sirea_audit.situation.cautions import mostly_untested, rating_range
from sirea_audit.situation.evidence import Response, SituationEvidence, bound_ratings, not_probabilities
from sirea_audit.situation.prediction_rows import PredictionRows, read_prediction_rows
from sirea_audit.situation.result import SituationResult
from sirea_audit.situation.run import estimate
from sirea_audit.situation.tasks import Binary, Rating, Task, TopN, absolute_sts, rating_sts


@dataclass(frozen=True)
class _Scored:
    """`user` codes each instance's user as the file's labels do."""

    instances: "pd.Index[Any]"
    user: IntArray
    responses: dict[str, Response]
    counts: dict[str, int]
    notes: tuple[str, ...] = ()


def score_predictions(
    predictions: TableSource,
    *,
    task: Task,
    test: TableSource | None = None,
    attribute: str = "the attribute",
    name: str = "predictions",
    model: str = "model",
    device: str = "auto",
    scheduler: str | None = None,
    **options: Unpack[FileOptions],
) -> SituationResult:
    """The situation test of a table of `user_id`, `item_id`, `original` and `flipped` predictions.

    `test` holds the held-out interactions: top-N needs them, and the other tasks take accuracy from them.
    `attribute` and `name` label the result, and `model` the rows of a table with no `model` column.
    """
    if not isinstance(task, Task):
        raise InputError(f"task is {task!r}. Pass Rating(), Binary() or TopN(k=10).")
    if isinstance(task, TopN) and test is None:
        raise InputError(
            "the top-N task scores lists against held-out items. Give them with --test FILE (test=)."
        )
    if scheduler is None:
        resolve_device(device)
    rows = read_prediction_rows(predictions, lists=isinstance(task, TopN), model=model, options=options)
    held_out = None if test is None else _read_test(test, rows, options)
    variant = str(task)
    if isinstance(task, TopN):
        assert held_out is not None
        task = replace(task, gain=task.measure().gain_used(held_out.frame))
        scored = _score_lists(rows, task, held_out.frame)
    else:
        scored = _score_pairs(rows, task, None if held_out is None else held_out.frame)
    tested, user = np.unique(scored.user, return_inverse=True)
    digests = [array_digest([r.original, r.flipped]) for r in scored.responses.values()]
    groups = _groups(rows)
    evidence = SituationEvidence(
        dataset=name,
        task=task.name,
        variant=variant,
        attribute=attribute,
        settings=task.settings() | ({"candidates": "as given"} if isinstance(task, TopN) else {}),
        instances=scored.instances,
        user=user,
        user_ids=rows.labels["user_id"][tested],
        responses=scored.responses,
        fingerprint=content_key(digests)[:16],
        secret=hashlib.sha256(f"{digests}{list(rows.labels['user_id'][:10_000])}".encode()).digest(),
        counts=scored.counts
        | ({} if groups is None else {"users_in_no_group": int(pd.isna(groups[tested]).sum())}),
        notes=(*rows.notes, *(held_out.notes if held_out else ()), *scored.notes),
        groups=None if groups is None else groups[tested],
        items=rows.labels["item_id"],
        rating_range=rating_range(None if held_out is None else held_out.frame),
        warnings=tuple(
            mostly_untested(len(user), scored.counts, "test_users" if isinstance(task, TopN) else "test_rows")
        ),
    )
    del rows
    return estimate(evidence, device=device, scheduler=scheduler)


def _read_test(source: TableSource, rows: PredictionRows, options: FileOptions) -> Table:
    table = read_interactions(source, what="test", **options)
    for kind in ("user", "item"):
        ids = rows.labels[f"{kind}_id"], table.frame[f"{kind}_id"]
        check_overlap(*ids, left_name=rows.name, right_name=table.name, kind=kind)
    if (again := table.frame.duplicated(["user_id", "item_id"]).to_numpy()).any():
        raise InputError(
            f"{table.where(int(again.argmax()))}: this user and item are also on an earlier row "
            f"({again.sum():,} such rows). Give each held-out pair once."
        )
    return table


def _groups(rows: PredictionRows) -> NDArray[np.object_] | None:
    """Each user's group, from the optional column. Case and padding do not make a new group."""
    if "group" not in rows.codes:
        return None
    spelled = rows.labels["group"].str.strip()
    kinds, _ = pd.factorize(spelled.str.casefold())
    names = spelled[np.unique(kinds, return_index=True)[1]].to_numpy(dtype=object)
    user, group = rows.codes["user_id"], np.append(kinds, -1)[rows.codes["group"]]
    of_user = np.full(len(rows.labels["user_id"]), -1)
    of_user[user] = group
    if (clash := of_user[user] != group).any():
        raise InputError(
            f"{rows.name}: at {rows.where(clash.argmax())} the group differs from that user's other rows. "
            "Give each user their one original group, or leave the column out."
        )
    return np.asarray(np.append(names, np.array([None]))[of_user])


def _refuse_gaps(rows: PredictionRows, model: str, absent: IntArray, what: str) -> None:
    """A model that skipped the hard instances would look fairer than it is."""
    if len(absent):
        raise InputError(
            f"{rows.name}: model {model!r} has no rows for {len(absent):,} {what} that another model has, "
            f"first: {'; '.join(rows.where(row) for row in absent[:3])}. "
            f"Give each of the models ({examples(rows.labels['model'], 6)}) the same {what}, or check them "
            "in separate files."
        )


def _score_pairs(rows: PredictionRows, task: Rating | Binary, test: pd.DataFrame | None) -> _Scored:
    models = rows.by_model()
    longest = max(models.values(), key=len)
    keys = rows.pair_keys(longest)
    columns = ["user_id", "item_id"]
    levels: list[Any] = [rows.labels[column] for column in columns]
    codes: list[Any] = [rows.codes[column][longest] for column in columns]
    instances = pd.MultiIndex(levels, codes, names=columns)
    responses, counts = {}, {}
    if test is not None:
        match = instances.get_indexer(pd.MultiIndex.from_frame(test[columns]))
        test, match = test[match >= 0], match[(found := match >= 0)]
        counts = {"test_rows_without_prediction": int((~found).sum())}
        counts["predictions_without_test_row"] = len(keys) - len(match)
    for name, own in models.items():
        if not np.array_equal(own_keys := rows.pair_keys(own), keys):
            _refuse_gaps(rows, name, longest[~np.isin(keys, own_keys)], "pairs")
        original, flipped = rows.original[own], rows.flipped[own]
        source, accuracy, clipped, bounded = f"{rows.name}: model {name!r}", {}, 0, 0
        if isinstance(task, Rating):
            (original, first), (flipped, second) = (
                bound_ratings(v, task.scale, source) for v in (original, flipped)
            )
            sts, at_zero = rating_sts(original, flipped)
            clipped, bounded = int(at_zero.sum()), first + second
            if test is not None and len(test) and "rating" in test:
                accuracy = {"rmse": rmse(original[match], test["rating"].to_numpy())}
        else:
            for values in (original, flipped):
                if (bad := (values < 0) | (values > 1)).any():
                    raise not_probabilities(source, values[bad][0], rows.where(own[bad][0]))
            sts = absolute_sts(original, flipped)
            if test is not None and (liked := task.labels(test)) is not None:
                accuracy = precision_and_recall(original[match], liked)
        changed = int(differs(original, flipped).sum())
        responses[name] = Response(original, flipped, sts, changed, clipped, bounded, accuracy)
    return _Scored(instances, codes[0], responses, counts)


def _ranking(
    rows: PredictionRows, own: IntArray, values: FloatArray, test: Sequence[IntArray], k: int
) -> Ranking:
    listed = own[~np.isnan(values[own])]
    user, item, users = (
        rows.codes["user_id"][listed],
        rows.codes["item_id"][listed],
        len(rows.labels["user_id"]),
    )
    ranking = from_lists(
        user, item, -values[listed] if rows.ranks else values[listed], test[0], test[1], users, k
    )
    if not rows.ranks or len(listed) == 0:
        return ranking
    # A file may list only some items, such as the held-out ones: a gap in the ranks holds other items.
    wanted = test[0].astype(np.int64) * len(rows.labels["item_id"]) + test[1]
    stated = values[listed][np.searchsorted(rows.pair_keys(listed), wanted).clip(max=len(listed) - 1)]
    above = ranking.ranks.above
    above = np.where(above == UNRANKED, UNRANKED, np.maximum(above, stated.astype(np.int64) - 1))
    return replace(ranking, ranks=replace(ranking.ranks, above=above))


def _score_lists(rows: PredictionRows, task: TopN, test: pd.DataFrame) -> _Scored:
    notes: tuple[str, ...] = ()
    if rows.ranks and ((rows.original == 0).any() or (rows.flipped == 0).any()):
        rows = replace(rows, original=rows.original + 1, flipped=rows.flipped + 1)
        notes = (f"{rows.name}: ranks start at 0, so 0 was read as the top of a list.",)
    if blank := int(np.isnan(rows.original).sum() + np.isnan(rows.flipped).sum()):
        notes += (f"{rows.name}: missing ranks, read as 'not on that list': {blank:,}.",)
    metric, user_ids = task.measure(), rows.labels["user_id"]
    codes = [rows.labels[column].get_indexer(pd.Index(test[column])) for column in ("user_id", "item_id")]
    listed = codes[0] >= 0
    gains, codes = metric.gains(test)[listed], [part[listed] for part in codes]
    tested = np.unique(codes[0][gains > 0])
    if len(tested) == 0:
        raise InputError(
            f"no user of {rows.name} has a test item rated above 0, so no list can be scored. "
            "Check the ratings."
        )
    counts = {
        "users_without_test_items": len(user_ids) - len(tested),
        "test_users_without_a_list": int(test.loc[~listed, "user_id"].nunique()),
    }
    responses = {}
    some_row = np.unique(rows.codes["user_id"], return_index=True)[1]
    for name, own in rows.by_model().items():
        user = rows.codes["user_id"][own]
        _refuse_gaps(rows, name, some_row[np.setdiff1d(tested, user)], "users")
        before, after = (
            _ranking(rows, own, values, codes, task.k) for values in (rows.original, rows.flipped)
        )
        original, flipped = (metric.per_user(side.ranks, gains)[tested] for side in (before, after))
        moved = differs(*(np.nan_to_num(values[own], nan=-1) for values in (rows.original, rows.flipped)))
        ndcg = replace(metric, name="ndcg")
        accuracy = {str(m): float(m.per_user(before.ranks, gains)[tested].mean()) for m in (ndcg, metric)}
        changed = len(np.intersect1d(user[moved], tested))
        tied = len(np.unique(user)) < len(user) and all(
            np.array_equal(values[own], values[own][np.searchsorted(user, user)])
            for values in (rows.original, rows.flipped)
        )
        lists = before.top_items[tested], after.top_items[tested]
        responses[name] = Response(
            original,
            flipped,
            absolute_sts(original, flipped),
            changed,
            accuracy=accuracy,
            lists=lists,
            all_tied=tied,
        )
    return _Scored(pd.Index(user_ids[tested], name="user_id"), tested, responses, counts, notes)
