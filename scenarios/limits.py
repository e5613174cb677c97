"""Limits on sizes that depend on several settings. Each setting's own range is on its field.

A stored run's scenario is validated when the run is opened, so a limit may be raised but never
lowered.
"""

from collections.abc import Iterable
from typing import NamedTuple

MAX_ITEM_COUNT = 200_000
MAX_TOTAL_POOL_SIZE = 20_000_000
"""The limit on the sum of all scenes' pool sizes."""
MAX_SHARD_CANDIDATES = 60_000_000
"""The limit on sessions × candidates in one shard, which a worker holds in memory at once."""


class SizeLimit(NamedTuple):
    """A size that a scenario requires, and its limit.

    Attributes:
        description: What is counted, as a plural noun phrase.
        requested: The approximate size that the settings imply.
        maximum: The largest allowed size.
        setting_names: The settings that the error message tells the user to lower.
    """

    description: str
    requested_size: float
    maximum: int
    setting_names: str


def check_size_limits(sizes: Iterable[SizeLimit]) -> None:
    """Raise `ValueError` for the first of `sizes` that exceeds its maximum."""
    for size in sizes:
        if size.requested_size > size.maximum:
            raise ValueError(
                f"the settings require about {size.requested_size:,.0f} {size.description}, "
                f"and the limit is {size.maximum:,}. Lower {size.setting_names}."
            )
