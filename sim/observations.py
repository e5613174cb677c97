"""The data that a real system could observe. No class here holds hidden state.

In array shapes, B is the number of sessions in a batch, N the number of sessions in a log, H the
number of impressions, C the number of candidates, and K the number of slots in the phone's cache.
Items are indices into the catalog, and NO_ITEM (-1) pads a row of them.
"""

from dataclasses import dataclass

import numpy as np

from sim.arrays import NO_ITEM, Bools, Floats, Ints, RowBatch
from sim.id_mapping import IdMapping


def make_session_key(user: Ints, session: Ints) -> Ints:
    """Combine user and session ids into keys that are unique across all users."""
    return (user.astype(np.int64) << 32) + session


@dataclass(frozen=True, eq=False)
class Catalog:
    """The items of a world, and the pool of items that each scene offers.

    Attributes:
        categories: The number of categories.
        category: [items] each item's category index.
        attributes: [items, attributes] each item's numeric attributes.
        pool: [scenes, largest pool] each scene's items, padded with NO_ITEM. Read a row only after
            `open_scene` has been called for its scene.
        audience: [categories, A] the first A profile columns of a typical user who chooses each
            category.
        popularity: [items] the score by which the `default` ranker orders items.
        directory: The real ids and columns in a fitted world, and otherwise None.
    """

    categories: int
    category: Ints
    attributes: Floats
    pool: Ints
    audience: Floats | None = None
    popularity: Floats | None = None
    directory: IdMapping | None = None

    def stock(self, scene: int) -> Ints:
        """Get the items that a scene offers.

        Args:
            scene: The scene's index.

        Returns:
            A copy of `pool[scene]`, without the padding.
        """
        return np.asarray(self.pool[scene][self.pool[scene] != NO_ITEM])


@dataclass(frozen=True)
class History(RowBatch):
    """Each session's impressions so far, oldest first.

    Attributes:
        items: [B, H] the items that were shown.
        clicked: [B, H] whether each was clicked.
        dwell_s: [B, H] the seconds spent on each, which is 0 without a click.
    """

    items: Ints
    clicked: Bools
    dwell_s: Floats


@dataclass(frozen=True)
class Query(RowBatch):
    """The input of a retriever, for a batch of B sessions.

    Attributes:
        user: [B] user ids.
        session: [B] session ids, which are unique for one user.
        profile: [B, profile size] the users' observable features.
        scene: [B] scene indices.
        time_s: [B] seconds from the start of the test.
        history: The sessions' impressions so far.
    """

    user: Ints
    session: Ints
    profile: Floats
    scene: Ints
    time_s: Floats
    history: History

    def with_candidates(self, candidates: Ints) -> Request:
        """Return the `Request` to rank `candidates`, of shape [B, C], for these sessions."""
        return Request(
            self.user, self.session, self.profile, self.scene, self.time_s, self.history, candidates
        )


@dataclass(frozen=True)
class Request(Query):
    """The input of a cloud ranker: the fields of a `Query`, and the retrieved candidates.

    Attributes:
        candidates: [B, C] the items to score, padded with NO_ITEM.
    """

    candidates: Ints


@dataclass(frozen=True)
class Phone:
    """The state on the phones of B sessions, before a page other than the first.

    Attributes:
        user: [B] user ids.
        session: [B] session ids.
        history: The sessions' impressions so far.
        known_to_cloud: [B] how many of those impressions preceded the latest cloud ranking.
        cache: [B, K] the unseen cached items in the cloud's order, padded with NO_ITEM.
        cloud_scores: [B, K] the cloud's scores of `cache`, and 0 for the padding.
        seen_scores: [B, H] the cloud's scores of the items in `history`, as they were cached.
    """

    user: Ints
    session: Ints
    history: History
    known_to_cloud: Ints
    cache: Ints
    cloud_scores: Floats
    seen_scores: Floats

    @property
    def depth(self) -> int:
        """The number of impressions so far, H, which is the same for all B sessions."""
        return int(self.history.items.shape[1])


@dataclass(frozen=True)
class Log(RowBatch):
    """N finished sessions, one per row, as a real system would log them.

    Attributes:
        user: [N] user ids.
        session: [N] session ids, which are unique for one user.
        profile: [N, profile size] the users' observable features.
        scene: [N] scene indices.
        page_time_s: [N, pages] when each page was shown, and NaN if it was not.
        asked: [N, pages] the `Mechanism` that the policy chose before each page after the first.
        served: [N, pages] the `Mechanism` that produced the page. It differs from `asked` if a
            re-fresh failed.
        items: [N, H] the items that were shown, padded with NO_ITEM.
        clicked: [N, H] whether each item was clicked.
        ordered: [N, H] whether each item was ordered.
        dwell_s: [N, H] the seconds spent on each item, which is 0 without a click.
    """

    user: Ints
    session: Ints
    profile: Floats
    scene: Ints
    page_time_s: Floats
    asked: Ints
    served: Ints
    items: Ints
    clicked: Bools
    ordered: Bools
    dwell_s: Floats

    @property
    def pages(self) -> int:
        """The maximum number of pages in a session."""
        return int(self.page_time_s.shape[1])

    @property
    def page_size(self) -> int:
        """The number of items on a page."""
        return int(self.items.shape[1]) // self.pages

    def get_page_slice(self, page: int) -> slice:
        """Return the columns of `items` that hold the page with index `page`."""
        return slice(page * self.page_size, (page + 1) * self.page_size)

    def filter_by_page_shown(self, page: int) -> Log:
        """Return the sessions that were shown the page with index `page`."""
        return self[self.items[:, page * self.page_size] != NO_ITEM]

    def find_row_indices(self, keys: Ints) -> Ints:
        """Return the row of each of `keys`, which are `make_session_key`s of logged sessions."""
        logged_keys = make_session_key(self.user, self.session)
        order = np.argsort(logged_keys)
        return order[np.searchsorted(logged_keys, keys, sorter=order)]

    def count_clicks_between(self, row_indices: Ints, start: Ints, stop: Ints) -> Ints:
        """Return each given row's number of clicks in the slots from `start` up to `stop`."""
        cumulative_clicks = np.pad(self.clicked.cumsum(axis=1), [(0, 0), (1, 0)])
        stop = np.minimum(stop, self.items.shape[1])
        return np.asarray(
            cumulative_clicks[row_indices, stop] - cumulative_clicks[row_indices, start]
        )

    def get_history(self, depth: int) -> History:
        """Return the first `depth` impressions of each session."""
        return History(self.items[:, :depth], self.clicked[:, :depth], self.dwell_s[:, :depth])

    def build_request(self, page: int, candidates: Ints) -> Request:
        """Return the request that a re-fresh before `page` would have made for `candidates`."""
        return Request(
            user=self.user,
            session=self.session,
            profile=self.profile,
            scene=self.scene,
            time_s=self.page_time_s[:, page],
            history=self.get_history(page * self.page_size),
            candidates=candidates,
        )
