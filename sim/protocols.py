"""The protocols that the cloud, the device and the controller implement for the engine.

sim/observations.py defines the letters in the array shapes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Protocol

import numpy as np

from sim.arrays import Floats, Ints
from sim.observations import Log, Phone, Query, Request
from sim.records import SessionTotals


class Mechanism(IntEnum):
    """A way to produce the next page of a session.

    Attributes:
        CLOUD: Show the next cached items in the cloud's order.
        DEVICE: Re-rank the unseen cached items on the phone.
        REFRESH: Have the cloud retrieve and rank again, with this session's history.
    """

    CLOUD = 0
    DEVICE = 1
    REFRESH = 2


@dataclass(frozen=True)
class Choice:
    """A policy's decisions for B sessions.

    Attributes:
        first: [B] the `Mechanism` to use for each session's next page.
        second: [B] the fallback, CLOUD or DEVICE, for when a re-fresh is denied or fails.
    """

    first: Ints
    second: Ints


@dataclass(frozen=True)
class Moment:
    """The input of a policy, for the B sessions that are about to get their next page.

    `len(moment)` is B. Values are computed lazily, so a policy pays only for those that it reads.
    A policy that runs on a phone may read only `phone`, `device_scores` and `network`.

    Attributes:
        now_s: The gateway's clock, in seconds from the start of the test.
        headroom: [B] the number of re-freshes per session for which the fleet has spare capacity.
        network: [B] the index of each user's network class.
        request: A function that returns the `Request` that a re-fresh would retrieve and rank.
        remaining: A function that returns a `Request` whose candidates are the unseen items of the
            current feed, in the order of the latest cloud ranking.
    """

    now_s: float
    headroom: Floats
    network: Ints
    request: Callable[[], Request]
    remaining: Callable[[], Request]
    _observe_phones: Callable[[], tuple[Phone, Floats]]

    def __len__(self) -> int:
        return len(self.headroom)

    @property
    def phone(self) -> Phone:
        """The state on the sessions' phones."""
        return self._phone_and_scores[0]

    @property
    def device_scores(self) -> Floats:
        """[B, K] the re-ranker's scores of `phone.cache`, or the cloud's if the arm has none."""
        return self._phone_and_scores[1]

    def create_snapshot(self) -> Moment:
        """Return a fully evaluated copy, which stays valid after the sessions advance."""
        request = self.request()
        remaining = self.remaining()
        phone_and_scores = self._phone_and_scores
        return replace(
            self,
            request=lambda: request,
            remaining=lambda: remaining,
            _observe_phones=lambda: phone_and_scores,
        )

    @cached_property
    def _phone_and_scores(self) -> tuple[Phone, Floats]:
        return self._observe_phones()


class Retriever(Protocol):
    """The cloud's first stage, which selects candidates from a scene's pool."""

    def retrieve(self, query: Query, count: int) -> Ints:
        """Select the candidates of each session.

        Args:
            query: The B sessions to retrieve for.
            count: The number of candidates per session.

        Returns:
            [B, count] distinct items from each session's scene that the session has not seen. If
            the pool has too few, NO_ITEM fills the rest of the row.
        """
        ...

    def open_scene(self, scene: int, items: Ints) -> None:
        """Prepare for a scene that goes online. This is called before any query in the scene.

        Args:
            scene: The scene's index.
            items: The items in the scene's pool.
        """
        return


class Ranker(Protocol):
    """The cloud's second stage, which scores the retrieved candidates."""

    def score(self, request: Request) -> Floats:
        """Score the candidates of each session.

        Args:
            request: The B sessions and their candidates.

        Returns:
            [B, C] finite scores. The highest is shown first, and those of padding are ignored.
        """
        ...

    def open_scene(self, scene: int, items: Ints) -> None:
        """Prepare for a scene that goes online. This is called before any request in the scene.

        Args:
            scene: The scene's index.
            items: The items in the scene's pool.
        """
        return


class Reranker(Protocol):
    """The model on the phone, which scores the cached items again before a page."""

    def score(self, phone: Phone) -> Floats:
        """Score the items in `phone.cache`.

        Args:
            phone: The state on the phones of B sessions.

        Returns:
            [B, K] finite scores. The highest is shown first, and those of padding are ignored.
        """
        ...


class Policy(Protocol):
    """Chooses the `Mechanism` of each page after a session's first."""

    def decide(self, moment: Moment) -> Choice:
        """Choose the mechanism of each session's next page.

        Args:
            moment: What the policy may read about the B sessions.

        Returns:
            A mechanism and a fallback for each session.
        """
        ...


class Fleet(Protocol):
    """One arm's interface to the GPU fleet."""

    def sample_latency_ms(self, time_s: Floats, quantile: Floats) -> Floats:
        """Return the given `quantile` of the latency at each `time_s`, or infinity for a drop."""
        ...

    def compute_headroom(self, time_s: Floats) -> Floats:
        """Return the re-freshes per session for which there is spare capacity at each `time_s`."""
        return np.full(len(time_s), np.inf)

    def record_sessions(self, sessions: SessionTotals) -> None:
        """Record the totals of a cohort's sessions when they have ended."""
        return


@dataclass(frozen=True)
class ServingStack:
    """The components that serve one arm.

    `on_sessions_finished` is called with the log of each finished cohort and its sessions' end
    times.
    """

    retriever: Retriever
    ranker: Ranker
    policy: Policy
    reranker: Reranker | None = None
    on_sessions_finished: Callable[[Log, Floats], None] | None = None
