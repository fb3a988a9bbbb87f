import numpy as np
import pandas as pd


def simulated(users=1000, *, rate=0.4, women=1.0, lower_for_women=False, treated=None, each=20, seed=0):
    """A man clicks at `rate` over the position, and a woman at `women` times that.

    `treated` gives the two factors in the arm `new`, which half of the users are in.
    """
    rng = np.random.default_rng(seed)
    female, new = np.arange(users) % 2 == 0, np.arange(users) % 4 < 2
    user = np.repeat(np.arange(users), each)
    position = 1 + rng.binomial(3, np.where(female[user] & lower_for_women, 0.65, 0.3))
    factor = np.where(female, women, 1.0)
    if treated is not None:
        factor = np.where(new, np.where(female, *treated), factor)
    chance = rate * (factor * rng.uniform(0.6, 1.4, users))[user] / position
    log = {"user_id": user, "item_id": rng.integers(30, size=len(user)), "position": position}
    log |= {
        "arm": np.where(new[user], "new", "live"),
        "clicked": (rng.random(len(user)) < chance).astype(int),
    }
    return pd.DataFrame(log), pd.DataFrame({"user_id": range(users), "gender": np.where(female, "F", "M")})
