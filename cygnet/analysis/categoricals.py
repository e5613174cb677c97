"""Build categorical columns without hashing their values."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


def make_categorical(codes: ArrayLike, categories: Iterable[str]) -> pd.Series:
    """Return a categorical column of indices into `categories`. A code of -1 is missing."""
    labels = categories if isinstance(categories, pd.Series) else list(categories)
    return pd.Series(pd.Categorical.from_codes(np.asarray(codes), pd.Index(labels, dtype=str)))
