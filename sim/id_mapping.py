"""The mapping from a fitted world's indices to the ids and columns of the real log."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from sim.arrays import Floats, Ints
from sim.users import sample_activity


@dataclass(frozen=True)
class IdMapping:
    """The real ids and columns of a fitted world's items, users and scenes.

    Attributes:
        items: One row per item index, with the real id in `item`, and the log's item columns.
        source_users: One row per user of the log, least active first, with the real id in `user`,
            and the log's user columns.
        scenes: The name of each scene index.
    """

    items: pd.DataFrame
    source_users: pd.DataFrame
    scenes: list[str]
    _cumulative_session_share: Floats  # [source users]
    _seed: int
    _activity_spread: float

    def users(self, user: Ints) -> pd.DataFrame:
        """Look up the real user from whom each simulated user is sampled.

        Args:
            user: Simulated user ids, such as `request.user`.

        Returns:
            One row of `source_users` for each id, in the same order.
        """
        return self.source_users.take(self.get_source_user_indices(user))

    def get_source_user_indices(self, user: Ints) -> Ints:
        """Return the row of `source_users` for each simulated user id in `user`.

        Users are matched by activity, so that each real user keeps their share of all sessions.
        """
        # Weighting a log-normal distribution by its value shifts its z-scores up by σ.
        quantile = special.ndtr(sample_activity(self._seed, user) - self._activity_spread)
        return np.searchsorted(self._cumulative_session_share[:-1], quantile)
