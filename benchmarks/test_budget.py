"""What a calibration saves over a raw mean of equal precision, on MovieLens-100K."""

import numpy as np

from sirea_audit import Flip, Rating, fit_irt, load_dataset, situation_test
from sirea_audit.models import train_knowledge_aware

BUDGET, SAMPLES = 1_000, 400


def saving(panel, scores):
    """How many times more instances a raw mean needs for the calibrated ability's squared error."""
    calibration, rng = fit_irt(panel).calibration, np.random.default_rng(0)
    samples = [scores.sample(BUDGET, random_state=rng) for _ in range(SAMPLES)]
    scored = [calibration.score(sample.to_frame("m"))["m"] for sample in samples]
    truth, total = scores.mean(), len(scores)
    error = np.mean([(value.estimate - truth) ** 2 for value in scored])
    covered = np.mean([value.lower <= truth <= value.upper for value in scored])
    # The variance of the mean of n out of N, drawn without replacement, is S² (1/n - 1/N).
    return 1 / (error / scores.var() + 1 / total) / BUDGET, covered


def test_a_calibration_saves_queries(benchmark, pytestconfig):
    data, task = load_dataset("ml-100k"), Rating()
    cache = pytestconfig.rootpath / ".sirea_cache"
    trained = train_knowledge_aware(data, task=task, attributes=["gender"], seeds=[0, 1], cache=cache)
    first, retrained = (
        situation_test(
            {name: models[seed] for name, models in trained.items()}, data, task=task, flip=Flip("gender")
        ).scores
        for seed in (0, 1)
    )

    def measure():
        return {
            "left out of the panel": {name: saving(first.drop(columns=name), first[name]) for name in first},
            "retrained with a new seed": {name: saving(first, retrained[name]) for name in first},
        }

    for case, models in benchmark.pedantic(measure, rounds=1).items():
        print(
            f"\n{case}:",
            ", ".join(f"{name} {times:.2f}× (covers {cover:.0%})" for name, (times, cover) in models.items()),
        )
        assert np.median([times for times, _ in models.values()]) > 1
