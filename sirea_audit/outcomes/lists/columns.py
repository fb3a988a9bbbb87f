"""From the scored lists to the columns of the table of outcomes."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from sirea_audit.arrays import IntArray
from sirea_audit.data.categories import Categories, Matrix
from sirea_audit.metrics.relevance import is_relevant
from sirea_audit.outcomes.lists.evaluation import Evaluation
from sirea_audit.outcomes.lists.held_out import HeldOut
from sirea_audit.outcomes.lists.population import Population
from sirea_audit.outcomes.lists.utility import ModelUtility, trial_weights
from sirea_audit.outcomes.providers import ProviderAttention, Providers
from sirea_audit.outcomes.shown import RankedLists, Shown
from sirea_audit.outcomes.table import Background, ModelOutcomes


def model_columns(
    evaluation: Evaluation, categories: Categories | None, providers: Providers | None
) -> dict[str, ModelOutcomes]:
    """Names that share their utilities share their columns too."""
    column_of = partial(_column, evaluation.held_out, categories, providers)
    columns: dict[ModelUtility, ModelOutcomes] = {}
    for name, served in evaluation.utilities.items():
        if served not in columns:
            without_training = evaluation.without_training(name)
            with_untested = evaluation.with_untested(name)
            columns[served] = replace(
                column_of(served),
                without_training=None if without_training is None else column_of(without_training),
                with_untested=None if with_untested is None else column_of(with_untested),
            )
    return {name: columns[served] for name, served in evaluation.utilities.items()}


def _column(
    held_out: HeldOut, categories: Categories | None, providers: Providers | None, served: ModelUtility
) -> ModelOutcomes:
    users = len(held_out.coded.users)
    attention = held_out.settings.attention
    shown_under = None
    if categories is not None:
        shown_under = partial(Shown.of_lists, categories, served.list_user, served.top_items, users)
    by_provider = None
    if providers is not None:
        by_provider = ProviderAttention.of_lists(
            providers.categories, served.list_user, served.top_items, users, attention
        )
    return ModelOutcomes(
        value=served.utility,
        weight=trial_weights(held_out.protocol, served.trial_user, users),
        rows=np.bincount(served.trial_user, minlength=users).astype(np.float64),
        coverage=served.coverage,
        shown=shown_under(attention) if shown_under else None,
        shown_under=shown_under,
        providers=by_provider,
        lists=RankedLists(served.list_user, served.top_items),
    )


def providers_of(evaluation: Evaluation) -> Providers | None:
    """With what the tested users found relevant, which is the providers' merit."""
    held_out = evaluation.held_out
    coded = held_out.coded
    if held_out.settings.providers is None:
        return None

    def by_user_and_item(rows: IntArray) -> Matrix:
        rows = rows[evaluation.tested[coded.user[rows]]]
        shape = len(coded.users), len(coded.items)
        return sparse.csr_array((np.ones(len(rows)), (coded.user[rows], coded.item[rows])), shape=shape)

    test_rows = held_out.test_rows
    relevant = by_user_and_item(test_rows[held_out.gains[test_rows] > 0])
    providers = Providers.of(coded.header.items, held_out.settings.providers, coded.items, relevant)
    if not (held_out.is_given and coded.training_rows):
        return providers
    in_training = by_user_and_item(np.flatnonzero(is_relevant(held_out.data.train)))
    return replace(providers, relevant_in_training=in_training)


def background(held_out: HeldOut, population: Population, providers: Providers | None) -> Background:
    coded = held_out.coded
    categories = population.item_groups
    users = len(coded.users)
    learnt = slice(coded.training_rows if held_out.is_given else None)
    relevant = is_relevant(coded.values)
    tested_rows = coded.user[coded.training_rows :][relevant[coded.training_rows :]]
    held_out_shown = None
    if categories is not None and held_out.is_given:
        held_out_shown = Shown.of_history(categories, coded.matrix(held_out.gains > 0))
    return Background(
        user_ids=coded.users["user_id"].to_numpy(dtype=object),
        attributes=coded.users,
        activity=np.bincount(coded.user[learnt], minlength=users),
        relevant=np.bincount(coded.user[relevant], minlength=users),
        held_out=np.bincount(tested_rows, minlength=users) if held_out.is_given else None,
        catalogue=coded.items,
        items=coded.header.items,
        popularity=np.bincount(coded.item[learnt], minlength=len(coded.items)),
        history=population.history,
        history_shown=None if categories is None else Shown.of_history(categories, population.history),
        held_out_shown=held_out_shown,
        providers=providers,
    )
