"""How often the slices are right, in generated audits. About eight minutes on one core."""

import time
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import sirea_audit as sirea
from tests.slices.worlds import AUDITS, SEGMENTS, World, same, top, trained_test

#: Apart from the seeds that the tests, and the work on the finder, used.
FIRST_SEED = 1_000


def worlds(runs):
    return (World(seed) for seed in range(FIRST_SEED, FIRST_SEED + runs))


@pytest.mark.parametrize("planted", SEGMENTS)
@pytest.mark.parametrize("audit", AUDITS)
def test_a_planted_harm_is_the_top_slice(audit, planted):
    found = [top(AUDITS[audit](world, planted)) for world in worlds(50)]
    right = np.mean([each is not None and same(each.segment, planted) for each in found])
    print(f"\n{audit}, {planted}: {right:.1%}; {Counter(each and each.segment for each in found)}")
    assert right >= (0.5 if (audit, planted) == ("logs", "both") else 0.9), "few clicks meet three conditions"


@pytest.mark.parametrize("audit", AUDITS)
def test_noise_yields_no_slice(audit):
    claimed = [each.segment for world in worlds(120) if (each := top(AUDITS[audit](world)))]
    print(f"\n{audit}: {len(claimed)} of 120; {claimed}")
    assert len(claimed) <= 0.05 * 120


@pytest.mark.parametrize(("source", "verdict"), [("data", "every model"), ("model", "this model")])
def test_the_data_are_told_from_the_model(source, verdict):
    """`joint` reads the same from the joint fit: is the candidate's residual there under half its loss?"""
    told, joint = Counter(), []
    for at, world in enumerate(worlds(40)):
        planted = ("older women", "one genre")[at % 2]
        result = trained_test(world, source, planted)
        told[getattr(top(result), "hard_for", None)] += 1
        pairs = result.scores.index.to_frame(index=False).merge(world.people, on="user_id", how="left")
        inside = world.hit(planted, pairs, world.codes(pairs)[1])
        fit, loss = result.fit, 1 - result.scores["candidate"].to_numpy()
        curve = fit.curves(np.arange(len(loss)), abilities=[fit.ability["candidate"]])
        residual = loss - (1 - np.asarray(curve).ravel())
        own, whole = (values[inside].mean() - values[~inside].mean() for values in (residual, loss))
        joint.append((own < whole / 2) == (source == "data"))
    print(f"\n{source}: {told}; joint {np.mean(joint):.1%}")
    assert told[verdict] >= 0.9 * 40


@pytest.mark.parametrize("audit", ["ratings", "groups"])
def test_a_suggested_threshold_is_met_on_other_users(audit):
    """Each run's suggestion is tried on the next, in which only the users and the noise differ."""
    results = [AUDITS[audit](world) for world in worlds(101)]
    met = Counter()
    for earlier, later in pairwise(results):
        suggested = earlier.suggest_thresholds("candidate").iloc[0]
        if audit == "ratings":
            met["today"] += later.models["candidate"].calibrated_ability.lower >= suggested["today"]
        else:
            met.update(
                {key: int(later.gap("candidate").upper <= suggested[key]) for key in ("fair", "today")}
            )
    print(f"\n{audit}: {met} of 100")
    assert min(met.values()) >= 90


def test_millions_of_instances():
    rng, users, items, each = np.random.default_rng(0), 250_000, 20_000, 20
    people = pd.DataFrame(
        {
            "user_id": np.arange(users).astype(str),
            "gender": rng.choice(["F", "M"], users),
            "age": rng.integers(18, 80, users),
            "postcode": [f"P{n}" for n in rng.integers(50_000, size=users)],
            "interests": list(rng.integers(500, size=(users, 3)).astype(str)),
        }
    )
    films = pd.DataFrame({"item_id": np.arange(items).astype(str), "genre": np.arange(items) % 20})
    item = (rng.integers(items, size=(users, 1)) + np.arange(each) * 997) % items
    ids = np.repeat(people["user_id"].to_numpy(), each), films["item_id"].to_numpy()[item.ravel()]
    test = pd.DataFrame({"user_id": ids[0], "item_id": ids[1]})
    data = sirea.Dataset(test[:0], test, people, items=films, checked=True)

    def model(pairs):
        hit = (pairs["age"] >= 45) & (pairs["item_id"].astype(int) % 20 == 7)
        return 4 - (pairs["gender"] == "F") * (0.5 * hit + 0.1 * np.sin(pairs["user_id"].astype(int)))

    started = time.process_time()
    result = sirea.situation_test({"candidate": model}, data, task=sirea.Rating(), flip=sirea.Flip("gender"))
    audited = time.process_time()
    found = top(result)
    sliced = time.process_time()
    print(f"\n{len(test):,} instances: the audit {audited - started:.1f} s, slices {sliced - audited:.1f} s")
    assert set(found.segment.split(" and ")) == {"gender = F", "age >= 45", "genre = 7"}
    assert sliced - audited < audited - started
