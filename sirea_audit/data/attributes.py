"""Users' attributes."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_BAND_STARTS = (1, 18, 25, 35, 45, 50, 56)
_BAND_LABELS = ("1-17", "18-24", "25-34", "35-44", "45-49", "50-55", "56+")


def age_bands(ages: "pd.Series | ArrayLike") -> pd.Series:
    """MovieLens's seven age bands, as an ordered categorical. An age below 1 has no band."""
    years = ages if isinstance(ages, pd.Series) else pd.Series(np.asarray(ages))
    bands = pd.cut(years.astype(float), [*_BAND_STARTS, np.inf], right=False, labels=_BAND_LABELS)
    return bands.rename("age_band")
