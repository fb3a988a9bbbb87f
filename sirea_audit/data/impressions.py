"""A small generated impression log, for trying the log audit and for tests."""

import numpy as np
import pandas as pd

_CATEGORIES = np.array(["care", "engineering", "retail", "teaching"])
_POSITIONS = 5
_IMPRESSIONS_A_USER = 15


def example_log(*, users: int = 1000, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Invented impressions of invented job adverts, and their users.

    Women's adverts sit lower on the page, and fewer are for engineers. The treatment helps only men.

    Args:
        users: How many people there are. Each has 15 impressions on average.
        seed: Chooses the log.

    Examples:
        >>> impressions, users = example_log()
        >>> list(impressions.columns)
        ['user_id', 'item_id', 'category', 'arm', 'position', 'score', 'clicked']
    """
    rng = np.random.default_rng(seed)
    female = rng.random(users) < 0.45
    treated = rng.random(users) < 0.5
    user = np.repeat(np.arange(users), 1 + rng.poisson(_IMPRESSIONS_A_USER - 1, users))
    position = 1 + rng.binomial(_POSITIONS - 1, np.where(female[user], 0.55, 0.25))
    item = rng.integers(40, size=len(user))
    item -= (item % 4 == 1) & female[user] & (rng.random(len(user)) < 0.5)
    score = 0.35 / position * np.where(treated & ~female, 1.35, 1)[user] * rng.uniform(0.6, 1.4, users)[user]
    ids = np.array([f"u{number + 1}" for number in range(users)], dtype=object)
    impressions = {
        "user_id": ids[user],
        "item_id": np.array([f"i{number + 1}" for number in range(40)], dtype=object)[item],
        "category": _CATEGORIES[item % 4],
        "arm": np.where(treated[user], "treatment", "control"),
        "position": position,
        "score": score.round(4),
        "clicked": (rng.random(len(user)) < score).astype(int),
    }
    people = {"user_id": ids, "gender": np.where(female, "F", "M"), "age": rng.integers(18, 66, users)}
    return pd.DataFrame(impressions), pd.DataFrame(people)
