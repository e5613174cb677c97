"""What each kind of world implies for the analysis of its results."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WorldKind:
    """The properties that other packages read, so that none tests which kind it has.

    Attributes:
        has_assumed_preferences: Traffic matches a real log, but user preferences are generated.
        has_exposure_bias: Preferences are fitted to impressions that a production ranker chose,
            so the world cannot tell which of two rankers is better.
        has_posterior_replicates: Each replicate is a posterior sample of one fit, so more
            replicates do not narrow an interval.
        has_low_support_items: Sessions count the impressions of items that the log seldom showed.
    """

    has_assumed_preferences: bool = False
    has_exposure_bias: bool = False
    has_posterior_replicates: bool = False
    has_low_support_items: bool = False


WORLD_KINDS = {
    "generated": WorldKind(),
    "assumed": WorldKind(has_assumed_preferences=True),
    "learned": WorldKind(
        has_exposure_bias=True, has_posterior_replicates=True, has_low_support_items=True
    ),
}
"""By `Scenario.preference_source`, which is `tastes` in a report."""
