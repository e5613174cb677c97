"""The interface of a click model, which is hidden from rankers and policies.

In array shapes, B is the number of sessions in a cohort, and H the number of slots in a feed.
"""

from typing import NamedTuple, Protocol

from sim.arrays import Bools, Floats, Ints, RngStates


class SessionKeys(NamedTuple):
    """The values that determine a session's behaviour, given the items that it is shown."""

    user_indices: Ints  # [B], the user's row in the population
    scene: Ints  # [B]
    rng_state: RngStates  # [B]


class Page(NamedTuple):
    """The items `feeds[row_indices, start:stop]`. The items before `start` have been seen."""

    page_index: int
    row_indices: Ints  # the sessions of the cohort that are shown the page
    feeds: Ints  # [B, H], item indices, padded with NO_ITEM
    start: int
    stop: int


class Responses(NamedTuple):
    """The responses of a cohort's users to each item of their feeds."""

    clicked: Bools  # [B, H]
    ordered: Bools  # [B, H]
    dwell_s: Floats  # [B, H]


class EngagementTotals(NamedTuple):
    """The fields of `SessionTotals` that a page view updates in place. Each has shape [B]."""

    expected_clicks: Floats
    expected_orders: Floats
    thin_clicks: Floats
    thin_impressions: Ints
    clicks: Ints
    orders: Ints
    end_s: Floats


class Behaviour(Protocol):
    """The click model of one population in one world."""

    def predict_click_probabilities(self, session_keys: SessionKeys, page: Page) -> Floats:
        """Return each item's click probability if it is seen, as [rows of `page`, its items]."""
        ...

    def simulate_page_view(
        self, session_keys: SessionKeys, page: Page, responses: Responses, totals: EngagementTotals
    ) -> Bools:
        """Sample the users' responses to `page`, and add them to `responses` and `totals`.

        Returns a mask over `page.row_indices` of the users who continue to the next page.
        """
        ...
