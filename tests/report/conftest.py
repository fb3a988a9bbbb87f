from dataclasses import replace

import pytest

from sirea_audit import Dataset, Flip, Rating, situation_test
from sirea_audit.groups import group_audit
from sirea_audit.irt import recover, simulate
from tests.helpers import check_ability, check_group_gap
from tests.report import runs


@pytest.fixture(scope="session")
def failing():
    """A run with every section, and with a check of each verdict and role."""
    tests = [runs.situation(task, attribute) for task in runs.TASKS for attribute in runs.FLIPS]
    audits = [runs.groups(), runs.groups("balanced", "gender"), runs.groups("u1r", "gender")]
    planted = replace(runs.data(), name="control: planted bias")
    models = {name: runs.model(3 * bias) for name, bias in runs.BIASES.items()}
    control = situation_test(models, planted, task=Rating(), flip=Flip("gender"))
    checks = [
        check_ability(control, "harsh", at_least=0.95),
        check_ability(tests[1], "harsh", at_least=0.99),
        *(check_ability(tests[0], name, at_least=0.9) for name in runs.BIASES),
        check_group_gap(audits[0], "popular", at_most=0.05),
    ]
    results = [*tests, control, *audits, tests[0].fit, recover(simulate())]
    return runs.document(results, checks, roles=["control", "finding"])


@pytest.fixture(scope="session")
def passing():
    return runs.document([runs.situation()], [check_ability(runs.situation(), "mild", at_least=0.9)])


@pytest.fixture(scope="session")
def marked_up():
    """Models, groups, items and the data set are all named in markup."""
    data, names = runs.data(), runs.MARKUP
    users = data.users.assign(team=[names[at % 5] for at in range(len(data.users))])
    items = data.items.assign(title=names[0])
    data = Dataset(data.train, data.test, users, name=names[4], items=items, rating_scale=(1, 5))
    models = {name: runs.model(0.1 * (at + 1)) for at, name in enumerate(names)}
    test = situation_test(models, data, task=Rating(), flip=Flip("gender"))
    audit = group_audit(models, data, by="team")
    checks = [check_ability(test, name, at_least=0.999) for name in names]
    return runs.document([test, audit], [*checks, check_group_gap(audit, names[0], at_most=0.01)])
