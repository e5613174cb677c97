"""Simulate a cohort: the sessions that arrive in one window, stepped together page by page."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial

import numpy as np
import simpy

from scenarios.errors import InputError
from sim.arrays import NO_ITEM, Bools, Floats, Ints
from sim.behaviour import Behaviour, EngagementTotals, Page, Responses, SessionKeys
from sim.feed import Feed
from sim.latency import RequestTotals, SessionClocks, apply_abandonment, wait_for_reply
from sim.network import NetworkSimulator
from sim.observations import History, Log, Phone, Query, Request
from sim.protocols import Choice, Fleet, Mechanism, Moment, ServingStack
from sim.randomness import KeyedRng
from sim.records import SessionTotals
from sim.users import Population
from sim.visits import Visits
from sim.world import World

# numpy compares an array with an int much faster than with an enum member.
_DEVICE = int(Mechanism.DEVICE)
_REFRESH = int(Mechanism.REFRESH)


@dataclass(frozen=True)
class CohortContext:
    """The state that all cohorts of an arm share. `end_s` is the end of the simulated period."""

    env: simpy.Environment
    world: World
    users: Population
    behaviour: Behaviour
    network: NetworkSimulator
    fleet: Fleet
    serving_stack: ServingStack
    end_s: float


class Cohort:
    """A batch of sessions that are all on the same page, each with its own clock.

    Methods take and return row indices, which select some of the cohort's sessions.

    Attributes:
        totals: The running totals of each session.
        feed: Each session's candidates, in the order in which they are shown.
    """

    def __init__(self, context: CohortContext, visits: Visits) -> None:
        scenario = context.world.scenario
        users = context.users
        self._context = context
        self._visits = visits
        self._serving = scenario.serving
        self._session_keys = SessionKeys(visits.user_indices, visits.scene, visits.rng_state)

        self.totals = SessionTotals.from_arrivals(
            users.id[visits.user_indices], visits.scene, visits.time_s
        )
        # These three tuples share their arrays with `totals`, so that kernels can update it.
        self._engagement_totals = EngagementTotals._make(
            getattr(self.totals, name) for name in EngagementTotals._fields
        )
        self._request_totals = RequestTotals._make(
            getattr(self.totals, name) for name in RequestTotals._fields
        )
        self._clocks = SessionClocks(
            now_s=self.totals.end_s,
            deadline_s=np.minimum(context.world.calendar.offline_s[visits.scene], context.end_s),
            pending_latency_ms=np.zeros(len(visits)),
            total_latency_s=self.totals.wait_s,
        )
        inference_ms_by_class = np.array(
            [device_class.inference_ms for device_class in scenario.phones.classes.values()]
        )
        self._inference_ms = inference_ms_by_class[users.device_class[visits.user_indices]]

        self.feed = Feed(scenario, len(visits))
        self._page_index = 0
        feed_shape = self.feed.items.shape
        self._responses = Responses(
            clicked=np.zeros(feed_shape, bool),
            ordered=np.zeros(feed_shape, bool),
            dwell_s=np.zeros(feed_shape, np.float32),
        )
        page_shape = (len(visits), scenario.page_count)
        self._page_time_s = np.full(page_shape, np.nan)
        self._requested_mechanisms = np.zeros(page_shape, np.int8)
        self._served_mechanisms = np.zeros(page_shape, np.int8)

    def simulate(self) -> Generator[simpy.Event]:
        """Simulate every session to its end, as a SimPy process."""
        context = self._context
        row_indices = self.send_initial_requests()
        while True:
            row_indices = self.serve_page(row_indices)
            # Wait for the latest session clock, so that no page is simulated before its time, and
            # no user starts another session before this one has ended.
            yield context.env.timeout(max(float(self._clocks.now_s.max()) - context.env.now, 0))
            if not row_indices.size:
                break
            decision_context = self.observe(row_indices)
            choice = context.serving_stack.policy.decide(decision_context)
            row_indices = self.act(row_indices, decision_context, choice)
        context.fleet.record_sessions(self.totals)

    def send_initial_requests(self) -> Ints:
        """Send each session's first request, and return the sessions that have a page to show."""
        row_indices: Ints = np.arange(len(self._visits))
        return row_indices[self._request_ranking(row_indices, self._serving.retries)]

    def serve_page(self, row_indices: Ints) -> Ints:
        """Apply the pending latency, show the next page, and return the sessions that continue."""
        remaining_indices = apply_abandonment(
            self._clocks,
            row_indices,
            self._session_keys.rng_state,
            self._page_index,
            self._context.world.scenario.behaviour.patience_s,
        )
        return self._show_page(remaining_indices)

    def observe(self, row_indices: Ints) -> Moment:
        """Return what a policy may read before the next page. This changes no state."""
        context = self._context
        return Moment(
            context.env.now,
            context.fleet.compute_headroom(self._clocks.now_s[row_indices]),
            context.users.network_class[self._visits.user_indices[row_indices]],
            partial(self._build_refresh_request, row_indices),
            partial(self._build_remaining_request, row_indices),
            partial(self._observe_phones, row_indices),
        )

    def act(self, row_indices: Ints, decision_context: Moment, choice: Choice) -> Ints:
        """Apply `choice`, and return the elements of `row_indices` that have a next page."""
        self.totals.decisions[row_indices] += 1
        mechanisms = self._send_refreshes(row_indices, choice)
        self._requested_mechanisms[row_indices, self._page_index] = choice.first
        self._served_mechanisms[row_indices, self._page_index] = mechanisms
        if self._context.serving_stack.reranker:
            self._clocks.pending_latency_ms[row_indices] += self._inference_ms[row_indices]

        has_cache = self.feed.cache_end[row_indices] > self.feed.depth
        uses_device = mechanisms == _DEVICE
        can_rerank = has_cache & uses_device
        if can_rerank.any():
            self._rerank_cache(row_indices[can_rerank], decision_context.device_scores[can_rerank])
        if has_cache.all():
            return row_indices

        empty_indices = (~has_cache).nonzero()[0]
        is_delivered = self._send_with_retries(
            row_indices[empty_indices], self._serving.retries, needs_ranking=False
        )
        refilled_indices = empty_indices[is_delivered]
        self.feed.refill(row_indices[refilled_indices])
        rerank_indices = row_indices[refilled_indices[uses_device[refilled_indices]]]
        if rerank_indices.size:
            _, device_scores = self._observe_phones(rerank_indices)
            self._rerank_cache(rerank_indices, device_scores)
        has_cache[refilled_indices] = True
        return row_indices[has_cache]

    def build_log(self, row_indices: Ints) -> Log:
        """Return the log of these sessions, which omits the items that were never shown."""
        visits = self._visits
        items = self.feed.items[row_indices]
        is_shown = np.arange(items.shape[1]) < self.totals.impressions[row_indices, None]
        return Log(
            user=self.totals.user[row_indices],
            session=visits.session[row_indices],
            profile=self._context.users.profile[visits.user_indices[row_indices]],
            scene=visits.scene[row_indices],
            page_time_s=self._page_time_s[row_indices],
            asked=self._requested_mechanisms[row_indices],
            served=self._served_mechanisms[row_indices],
            items=np.where(is_shown, items, NO_ITEM),
            **{name: column[row_indices] for name, column in self._responses._asdict().items()},
        )

    def _send_refreshes(self, row_indices: Ints, choice: Choice) -> Ints:
        """Send the re-freshes in `choice`, and return each session's mechanism after fallbacks."""
        mechanisms = choice.first.copy()
        sent_indices = (mechanisms == _REFRESH).nonzero()[0]
        if sent_indices.size:
            is_delivered = self._request_ranking(row_indices[sent_indices], max_retries=0)
            failed_indices = sent_indices[~is_delivered]
            mechanisms[failed_indices] = choice.second[failed_indices]
            self.totals.refreshes[row_indices[sent_indices]] += 1
            self.totals.fallbacks[row_indices[failed_indices]] += 1
        return mechanisms

    def _rerank_cache(self, row_indices: Ints, scores: Floats) -> None:
        self.feed.apply_reranking(row_indices, scores)
        self.totals.reranks[row_indices] += 1

    def _observe_phones(self, row_indices: Ints) -> tuple[Phone, Floats]:
        """Return the phones' state, and the re-ranker's scores (or the cloud's) of their caches."""
        cache, cloud_scores = self.feed.get_cache(row_indices)
        phone = Phone(
            user=self.totals.user[row_indices],
            session=self._visits.session[row_indices],
            history=self._build_history(row_indices),
            known_to_cloud=self.feed.ranked_at_depth[row_indices],
            cache=cache,
            cloud_scores=cloud_scores,
            seen_scores=self.feed.scores[row_indices, : self.feed.depth],
        )
        reranker = self._context.serving_stack.reranker
        return phone, reranker.score(phone) if reranker else cloud_scores

    def _request_ranking(self, row_indices: Ints, max_retries: int) -> Bools:
        """Have the cloud retrieve and rank the rest of each feed. Return which replies arrived."""
        is_delivered = self._send_with_retries(row_indices, max_retries, needs_ranking=True)
        delivered_indices = row_indices[is_delivered]
        if delivered_indices.size:
            request = self._build_refresh_request(delivered_indices)
            scores = self._context.serving_stack.ranker.score(request)
            _check_ranker_scores(scores, request.candidates.shape)
            self.feed.apply_ranking(delivered_indices, request.candidates, scores)
        return is_delivered

    def _build_refresh_request(self, row_indices: Ints) -> Request:
        """Return a request with newly retrieved candidates for the rest of each feed."""
        query = self._build_query(row_indices)
        retriever = self._context.serving_stack.retriever
        return query.with_candidates(retriever.retrieve(query, self.feed.length - self.feed.depth))

    def _build_remaining_request(self, row_indices: Ints) -> Request:
        """Return a request whose candidates are the unseen items already in each feed."""
        unseen_items = self.feed.get_unseen_items(row_indices)
        return self._build_query(row_indices).with_candidates(unseen_items)

    def _build_query(self, row_indices: Ints) -> Query:
        return Query(
            user=self.totals.user[row_indices],
            session=self._visits.session[row_indices],
            profile=self._context.users.profile[self._visits.user_indices[row_indices]],
            scene=self._visits.scene[row_indices],
            time_s=self._clocks.now_s[row_indices],
            history=self._build_history(row_indices),
        )

    def _build_history(self, row_indices: Ints) -> History:
        depth = self.feed.depth
        return History(
            items=self.feed.get_seen_items(row_indices),
            clicked=self._responses.clicked[row_indices, :depth],
            dwell_s=self._responses.dwell_s[row_indices, :depth],
        )

    def _send_with_retries(self, row_indices: Ints, max_retries: int, needs_ranking: bool) -> Bools:
        """Send a request, with exponential backoff after a timeout. Return which replies arrived.

        A cache refill has `needs_ranking=False`, and does not use a GPU.
        """
        is_delivered = self._send_request(row_indices, needs_ranking, 0)
        for attempt in range(1, max_retries + 1):
            if is_delivered.all():
                break
            failed_indices = (~is_delivered).nonzero()[0]
            retry_indices = row_indices[failed_indices]
            backoff_ms = self._serving.backoff_ms * 2 ** (attempt - 1)
            self._clocks.pending_latency_ms[retry_indices] += backoff_ms
            is_delivered[failed_indices] = self._send_request(retry_indices, needs_ranking, attempt)
        return is_delivered

    def _send_request(self, row_indices: Ints, needs_ranking: bool, attempt: int) -> Bools:
        """Send one attempt of a request, and return which replies arrived before the timeout."""
        context = self._context
        clocks = self._clocks
        item_count = self.feed.reply_size
        rng = KeyedRng(self._session_keys.rng_state[row_indices]).derive(
            "ranking" if needs_ranking else "refill", self._page_index, attempt
        )
        time_s = clocks.now_s[row_indices] + clocks.pending_latency_ms[row_indices] / 1000
        reply_bytes = item_count * self._serving.item_bytes
        latency_ms = context.network.sample_transit_ms(
            self._visits.user_indices[row_indices], time_s, rng.state, reply_bytes
        )
        if needs_ranking:
            quantile = rng.derive("queue").sample_uniform()
            latency_ms += context.fleet.sample_latency_ms(time_s, quantile)
            self.totals.rankings[row_indices] += 1
        timeout_ms = self._serving.timeout_ms
        return wait_for_reply(
            clocks, self._request_totals, row_indices, latency_ms, timeout_ms, item_count
        )

    def _show_page(self, row_indices: Ints) -> Ints:
        """Show the next page, and return the sessions that continue after it."""
        feed = self.feed
        clocks = self._clocks
        self._page_time_s[row_indices, self._page_index] = clocks.now_s[row_indices]
        page = Page(self._page_index, row_indices, feed.items, feed.depth, feed.page_end)
        continues_session = self._context.behaviour.simulate_page_view(
            self._session_keys, page, self._responses, self._engagement_totals
        )
        self._page_index += 1
        feed.depth = feed.page_end
        self.totals.impressions[row_indices] = np.minimum(feed.depth, feed.end_indices[row_indices])
        can_continue = (feed.depth < feed.end_indices) & (clocks.now_s < clocks.deadline_s)
        return row_indices[continues_session & can_continue[row_indices]]


def _check_ranker_scores(scores: Floats, expected_shape: tuple[int, ...]) -> None:
    requirement = "A ranker must return one finite score for each candidate"
    if scores.shape != expected_shape:
        raise InputError(f"{requirement}: expected shape {expected_shape}, got {scores.shape}.")
    if not np.isfinite(scores).all():
        raise InputError(f"{requirement}, got NaN or infinity.")
