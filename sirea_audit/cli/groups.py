"""`sirea-audit groups`: utility by group, from saved recommendations."""

from pathlib import Path
from typing import Annotated

import typer

from sirea_audit.cli.common import finish
from sirea_audit.cli.gate import Gate
from sirea_audit.cli.grouped import Grouped
from sirea_audit.cli.options import Discount, FilesOfItems, Order, Output, gating, limit, option


def groups(
    recommendations: Annotated[
        Path,
        typer.Argument(
            help="Rows of user_id, item_id, score or rank, and optionally model; or a list a user."
        ),
    ],
    *,
    test: Annotated[Path, option("Held-out user_id and item_id, and optionally rating.", "FILE")],
    grouped: Grouped,
    output: Output,
    train: Annotated[
        Path | None, option("Training rows, for popularity, retention and profile size.", "FILE")
    ] = None,
    metric: Annotated[str, option("ndcg, map, mrr, recall or precision.", "NAME[@K]")] = "ndcg@10",
    discount: Discount = "standard",
    gain: Annotated[str, option("A test item's worth.", "rating|count|binary")] = "rating",
    max_leakage: Annotated[float | None, limit("The highest AUC of guessing the group from a list.")] = None,
    reference: Annotated[
        str | None,
        gating(
            "Hold exposure to each group's --train items (the default), or to equal shares.", "history|parity"
        ),
    ] = None,
    gate: Gate,
    order: Order = None,
    drop_train_items: Annotated[
        bool, option("Take each user's --train items off their list.", flag="--drop-train-items")
    ] = False,
    keep_repeats: Annotated[
        bool, option("Users come back to items: keep test pairs that are in --train.", flag="--keep-repeats")
    ] = False,
    files: FilesOfItems,
) -> None:
    """Measure how well saved recommendations serve each group of users, and what they show to it."""
    from sirea_audit.data import Dataset
    from sirea_audit.data.assembly import Assembly
    from sirea_audit.groups import group_audit
    from sirea_audit.metrics.ranking import Metric
    from sirea_audit.models.lists import load_lists
    from sirea_audit.outcomes.grouping import groupings

    Metric.parse(metric, discount=discount, gain=gain)
    gate.require_exposure("--reference", reference)
    audit = grouped.audit_options(gate)
    users, items = grouped.users, gate.items
    options = files.options(recommendations=recommendations, test=test, train=train, users=users, items=items)
    assembly = Assembly(
        None,
        options | grouped.file_options,
        keep_repeats=keep_repeats,
        unrated=["train"] if gain == "rating" else ["train", "test"],
    )
    groupings(assembly.people(users).frame, audit["by"])  # Before any large file is read.
    data = Dataset(**assembly.of_parts(train, test, users, items))
    lists = load_lists(recommendations, data, order=order, drop_train_items=drop_train_items, **options)
    result = group_audit(lists, data, metric=metric, discount=discount, gain=gain, **audit)
    thresholds = {**grouped.thresholds, "leakage": {"at_most": max_leakage}}
    finish("groups", gate.checks(result, thresholds, reference=reference), output.options(gate), result)
