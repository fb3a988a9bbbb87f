"""Ranking the catalogue for users, a block at a time: no users × items matrix is ever whole."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.coded_ids import training_items
from sirea_audit.data.dataset import Dataset
from sirea_audit.errors import ModelError, examples
from sirea_audit.metrics.agreement import outside_codes
from sirea_audit.metrics.ranking import UNRANKED, Ranks, positions
from sirea_audit.models.answers import as_numbers
from sirea_audit.models.checked import CheckedModel
from sirea_audit.models.heads import Scores, without
from sirea_audit.models.pairs import build_pairs
from sirea_audit.runtime.device import is_out_of_memory
from sirea_audit.runtime.progress import progress
from sirea_audit.runtime.workers import run_tasks

BLOCK_CELLS = 8_000_000
BLOCK_PAIRS = 500_000
BLOCK_LISTS = 1_000


@dataclass(frozen=True)
class Ranking:
    """Where the held-out items landed, and each list's head: catalogue positions, -1 or `outside_codes`."""

    ranks: Ranks
    top_items: IntArray
    top_scores: FloatArray


@dataclass(frozen=True)
class RankingJob:
    """Users to rank for, the training items to keep off their lists, and the items to look for."""

    users: pd.DataFrame
    items: "pd.Index[str]"
    seen: "sparse.csr_array[np.bool_]"
    test_user: IntArray
    test_item: IntArray

    @classmethod
    def prepare(cls, data: Dataset, users: pd.DataFrame, test: pd.DataFrame) -> "RankingJob":
        """`users` are rows of `data.users`; every row of `test` belongs to one of them."""
        index = pd.Index(users["user_id"])
        items = data.catalogue
        if data.keep_repeats:
            seen = sparse.csr_array((len(index), len(items)), dtype=bool)
        else:
            seen = training_items(data, index)
        test_user = index.get_indexer(pd.Index(test["user_id"]))
        return cls(
            users.reset_index(drop=True), items, seen, test_user, items.get_indexer(pd.Index(test["item_id"]))
        )

    def only(self, codes: IntArray) -> "RankingJob":
        """The job for some of its users, given by their sorted positions."""
        kept = np.isin(self.test_user, codes)
        test_user = np.searchsorted(codes, self.test_user[kept])
        return RankingJob(
            self.users.iloc[codes], self.items, self.seen[codes], test_user, self.test_item[kept]
        )


@dataclass(frozen=True)
class _RankRequest:
    model: CheckedModel
    depth: int | None
    top: int


@dataclass(frozen=True)
class _RankedBlock:
    """A block's ranking, and the cells that a block should have on the device that held its scores."""

    ranking: Ranking
    cells: int | None = None


def rank(
    model: CheckedModel, job: RankingJob, *, depth: int | None, top: int = 10, scheduler: str | None = None
) -> Ranking:
    """Rank everything but each user's training items. Items beyond `depth` may be left unranked."""
    # A language model's work is done by its server, and its answers are tallied here.
    scheduler = None if model.answers_in_words else scheduler
    request = _RankRequest(model, depth, min(top, len(job.items)))
    if scheduler is None:
        return _rank_here(request, job)
    return _joined(request, job, _blocks_on_cluster(request, job, scheduler))


class _UserBlock(NamedTuple):
    """Some of a job's users, the positions of their test rows, and the job of ranking for them."""

    users: slice
    test_rows: IntArray
    job: RankingJob


def _cutter(job: RankingJob) -> Callable[[int, int], _UserBlock]:
    """The function from a first user and a number of users to their block."""
    order = np.argsort(job.test_user.astype(np.min_scalar_type(len(job.users))), kind="stable")
    owners = job.test_user[order]

    def cut(start: int, size: int) -> _UserBlock:
        users = slice(start, start + size)
        rows = order[slice(*owners.searchsorted([start, start + size]))]
        held_out = job.test_user[rows] - start, job.test_item[rows]
        return _UserBlock(
            users, rows, RankingJob(job.users.iloc[users], job.items, job.seen[users], *held_out)
        )

    return cut


def _users_a_block(model: CheckedModel, job: RankingJob) -> int:
    if model.scores_catalogue or model.scores_pairs:
        return max(1, (BLOCK_CELLS if model.scores_catalogue else BLOCK_PAIRS) // len(job.items))
    return BLOCK_LISTS


def _joined(request: _RankRequest, job: RankingJob, blocks: Iterator[tuple[_UserBlock, Ranking]]) -> Ranking:
    above, tied = np.empty((2, len(job.test_user)), dtype=np.int64)
    top_items = np.empty((len(job.users), request.top), dtype=np.int64)
    top_scores = np.empty(top_items.shape)
    # Results are copied out and dropped at once. Small arrays kept between the large ones of later
    # blocks can stop the C allocator from reusing that memory, until the whole matrix's worth is held.
    for block, ranking in blocks:
        above[block.test_rows] = ranking.ranks.above
        tied[block.test_rows] = ranking.ranks.tied
        top_items[block.users] = ranking.top_items
        top_scores[block.users] = ranking.top_scores
    return Ranking(Ranks(job.test_user, above, tied, len(job.users)), top_items, top_scores)


def _rank_here(request: _RankRequest, job: RankingJob) -> Ranking:
    return _joined(request, job, _blocks_here(request, job))


def _blocks_here(request: _RankRequest, job: RankingJob) -> Iterator[tuple[_UserBlock, Ranking]]:
    """The first block shows which device scores the rest, and so how large they may be.

    A model's own temporaries are unknown. So a block that runs out of a card's memory is halved, and no
    later one is larger.
    """
    cut = _cutter(job)
    size = _users_a_block(request.model, job)
    may_grow = request.model.scores_catalogue
    start = 0
    steps = len(job.users) if len(job.users) > size else 1
    with progress(f"Ranking with {request.model.name}", steps) as advance:
        while start < len(job.users):
            block = cut(start, size)
            users = len(block.job.users)
            try:
                ranked = _rank_block(request, block.job)
            except Exception as error:
                if users == 1 or not is_out_of_memory(error):
                    raise
                size = users // 2
                may_grow = False
                continue
            yield block, ranked.ranking
            advance(users)
            start += users
            if may_grow and ranked.cells is not None:
                size = max(1, ranked.cells // len(job.items))
            may_grow = False


def _blocks_on_cluster(
    request: _RankRequest, job: RankingJob, scheduler: str
) -> Iterator[tuple[_UserBlock, Ranking]]:
    cut = _cutter(job)
    size = _users_a_block(request.model, job)
    blocks = [cut(start, size) for start in range(0, len(job.users), size)]
    jobs = [block.job for block in blocks]
    label = f"Ranking with {request.model.name}"
    for position, ranking in run_tasks(partial(_rank_here, request), jobs, label=label, scheduler=scheduler):
        yield blocks[position], ranking


def rank_test_items(model: CheckedModel, job: RankingJob, *, top: int = 10) -> Ranking:
    """Rank only each user's own test items."""
    scores = model.pairs(build_pairs(job.users, job.test_user, job.items.to_numpy()[job.test_item]))
    return from_lists(job.test_user, job.test_item, scores, job.test_user, job.test_item, len(job.users), top)


def catalogue_scores(model: CheckedModel, users: pd.DataFrame, items: "pd.Index[str]") -> FloatArray:
    """Users by items, on the host, from a model that scores a catalogue or pairs."""
    if model.scores_catalogue:
        return as_numbers(model.catalogue(users, items))
    scores = np.empty((len(users), len(items)))
    size = max(1, BLOCK_PAIRS // len(items))
    for start in range(0, len(users), size):
        block = scores[start : start + size]
        user, item = np.indices(block.shape).reshape(2, -1)
        block[user, item] = model.pairs(build_pairs(users, start + user, items.to_numpy()[item]))
    return scores


def from_lists(
    user: IntArray,
    item: IntArray,
    score: FloatArray,
    test_user: IntArray,
    test_item: IntArray,
    users: int,
    top: int,
    first_rank: int | None = None,
) -> Ranking:
    """A ranking from long-format lists of codes, with no pair twice. A test item of -1 is on no list.

    With `first_rank`, 0 or 1, a score is the negative of a rank, and a gap in the ranks holds other items.
    """
    above, tied = positions(user, score)
    stated = above
    if first_rank is not None:
        stated = np.maximum(above, -score.astype(np.int64) - first_rank - (tied - 1))
    width = int(max(item.max(initial=0), test_item.max(initial=0))) + 2
    row = pd.Index(user.astype(np.int64) * width + item).get_indexer(
        pd.Index(test_user.astype(np.int64) * width + test_item)
    )
    ranks = Ranks(test_user, np.append(stated, UNRANKED)[row], np.append(tied, 1)[row], users)
    head = np.flatnonzero(above < top)
    head = head[np.lexsort((item[head], above[head], user[head]))]
    position = np.arange(len(head)) - np.searchsorted(user[head], user[head])
    head, position = head[position < top], position[position < top]
    top_items, top_scores = np.full((users, top), -1), np.full((users, top), -np.inf)
    top_items[user[head], position], top_scores[user[head], position] = item[head], score[head]
    return Ranking(ranks, top_items, top_scores)


def _rank_block(request: _RankRequest, block: RankingJob) -> _RankedBlock:
    model = request.model
    if model.scores_catalogue:
        scores = model.catalogue(block.users, block.items)
    elif model.scores_pairs:
        user, item = np.nonzero(~block.seen.toarray())
        scores = np.zeros(block.seen.shape)
        scores[user, item] = model.pairs(build_pairs(block.users, user, block.items.to_numpy()[item]))
    else:
        return _RankedBlock(_rank_lists(request, block))
    with without(scores, *block.seen.nonzero()) as unseen:
        return _RankedBlock(_rank_scores(request, block, unseen), unseen.cells_at_once(BLOCK_CELLS))


def _rank_scores(request: _RankRequest, block: RankingJob, scores: Scores) -> Ranking:
    fault = scores.first_fault()
    if fault:
        raise ModelError(
            f"model {request.model.name!r} returned NaN or infinity from score_catalogue, first for user "
            f"{block.users['user_id'].iloc[fault[0]]!r}, item {block.items[fault[1]]!r}. "
            "Give every item a score, or minus infinity to keep it off the list."
        )
    user, item = block.test_user, block.test_item
    length = min(max(request.top, request.depth or 1), len(block.items))
    # One more than is needed shows whether the last is tied with what follows.
    best, best_items = scores.head(min(length + 1, len(block.items)))
    held_out = scores.of(user, item)
    above = np.full(len(held_out), UNRANKED)
    tied = np.ones(len(held_out), dtype=np.int64)
    near = held_out > best[user, -1]
    heads = best[user[near]]
    column = held_out[near, None]
    above[near], tied[near] = (heads > column).sum(axis=1), (heads == column).sum(axis=1)
    far = ~near & (held_out > -np.inf) & (held_out >= best[user, length - 1] if request.depth else True)
    above[far], tied[far] = scores.rivals(user[far], item[far])
    top_items = np.where(best > -np.inf, best_items, -1)[:, : request.top]
    ranks = Ranks(block.test_user, above, tied, len(block.users))
    return Ranking(ranks, top_items, best[:, : request.top].astype(np.float64))


def _rank_lists(request: _RankRequest, block: RankingJob) -> Ranking:
    """A model's own lists are taken as it would serve them, training items and all."""
    length = max(request.top, request.depth) if request.depth else len(block.items)
    lists = request.model.lists(block.users, length)
    user = pd.Index(block.users["user_id"]).get_indexer(pd.Index(lists["user_id"]))
    item = block.items.get_indexer(pd.Index(lists["item_id"]))
    if len(item) and (item < 0).all() and not request.model.answers_in_words:
        raise ModelError(
            f"model {request.model.name!r} recommends {examples(lists['item_id'].unique())}, but the data's "
            f"items are {examples(block.items)}. Return the same item ids as the data use."
        )
    outside = outside_codes(pd.Index(lists["item_id"])[item < 0])
    item[item < 0] = len(block.items) + np.arange(len(outside))
    score = lists["score"].to_numpy(dtype=np.float64)
    ranking = from_lists(user, item, score, block.test_user, block.test_item, len(block.users), request.top)
    beyond = ranking.top_items >= len(block.items)
    ranking.top_items[beyond] = outside[ranking.top_items[beyond] - len(block.items)]
    return ranking
