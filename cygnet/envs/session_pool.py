"""A fixed number of sessions that await a decision, refilled from a repeating test period."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import simpy

from cloud.serving.fleet import SharedFleet
from controller.features import ControllerEncoder
from controller.rate_limiter import RateLimitedPolicy, TokenBucket
from cygnet.pipeline.arms import make_serving_stack
from cygnet.pipeline.rollout import TrainedArtifacts
from scenarios.errors import InputError
from scenarios.schema import Scenario
from sim.arrays import Bools, Floats, Ints
from sim.clock import Period
from sim.cohort import Cohort, CohortContext
from sim.network import NetworkSimulator
from sim.protocols import Choice, Mechanism, Moment, Policy
from sim.users import Population
from sim.visits import NEUTRAL_SATISFACTION, Visits, generate_visits, should_start_session
from sim.world import World

# With this many users, a step advances the clock by far less than a rate-limiter token's lifetime.
_USERS_PER_SLOT = 20
_MIN_USERS = 1_000
_MAX_USERS = 200_000
_MAX_CONSECUTIVE_SINGLE_PAGE_VISITS = 200_000
_USER_ID_RANGE = (10_000_000, 1 << 30)  # No run has users with these ids.


def encode_observations(encoder: ControllerEncoder, decision_context: Moment) -> Floats:
    """Return the inputs of the built-in controllers, flattened to one row for each session."""
    inputs = encoder(decision_context.phone, decision_context.device_scores)
    return np.hstack([inputs.clicks.reshape(len(inputs), -1), inputs.state])


def convert_actions_to_choice(actions: Ints) -> Choice:
    """Return a choice in which a denied or failed re-fresh falls back to the device's re-rank."""
    return Choice(actions, np.minimum(actions, int(Mechanism.DEVICE)))


class _ExternalActionPolicy(Policy):
    """Returns the `actions` that the pool sets before each call."""

    actions: Ints

    def decide(self, moment: Moment) -> Choice:
        return convert_actions_to_choice(self.actions)


@dataclass
class _PendingDecisions:
    """The sessions of one cohort that await an action, and the slots that they occupy."""

    cohort: Cohort
    context: CohortContext
    row_indices: Ints
    slot_indices: Ints
    decision_context: Moment


class SessionPool:
    """Repeats the test period of a one-arm scenario, with new users each time.

    Users keep a neutral satisfaction, so what they are shown does not change whether they return.
    The methods write each waiting session's observation into its slot's row of `observations`.
    """

    def __init__(self, scenario: Scenario, artifacts: TrainedArtifacts, slot_count: int) -> None:
        ((arm_name, arm),) = scenario.arms.items()
        self.slot_count = slot_count
        self._world = World.build(scenario).select_arm(arm_name)
        self._policy = _ExternalActionPolicy()
        self._tenant = artifacts.make_tenant(scenario, arm_name)
        self._epsilon = arm.epsilon or 0.0
        self._serving_stack = make_serving_stack(self._world, arm, artifacts.models[arm_name])
        self.encoder = ControllerEncoder.from_world(self._world)
        self._period = Period.create_experiment(scenario)
        is_online = self._world.calendar.is_online_during(self._period)
        for scene_index in np.flatnonzero(is_online).tolist():
            for stage in (self._serving_stack.retriever, self._serving_stack.ranker):
                stage.open_scene(scene_index, self._world.catalog.stock(scene_index))
        self.reset(0)

    def reset(self, seed: int) -> None:
        """Empty every slot, and restart the test period with the users of `seed`."""
        self._daily_visits = self._iter_daily_visits(seed)
        self._pending: list[_PendingDecisions] = []
        self._context, self._queued_visits = next(self._daily_visits)

    def fill_slots(self, slot_indices: Ints, observations: Floats) -> None:
        """Start sessions until each of these slots has one that continues past its first page."""
        single_page_count = 0
        while slot_indices.size:
            visits = self._pop_visits(slot_indices.size)
            cohort = Cohort(self._context, visits)
            row_indices = cohort.serve_page(cohort.send_initial_requests())
            filled_count = row_indices.size
            self._enqueue_decisions(
                cohort, self._context, row_indices, slot_indices[:filled_count], observations
            )
            slot_indices = slot_indices[filled_count:]
            single_page_count = 0 if filled_count else single_page_count + len(visits)
            if single_page_count > _MAX_CONSECUTIVE_SINGLE_PAGE_VISITS:
                raise InputError(
                    "No session reaches a second page, so there is no decision to make. Check the "
                    "scenario's fleet and serving settings."
                )

    def step(self, actions: Ints, observations: Floats) -> tuple[Floats, Bools, Bools]:
        """Apply each slot's action, and serve the next page.

        Returns:
            By slot: the clicks on that page, whether the session ended, and whether it re-freshed.
        """
        clicks = np.zeros(self.slot_count)
        is_terminated = np.zeros(self.slot_count, bool)
        is_refreshed = np.zeros(self.slot_count, bool)
        batches = self._pending
        self._pending = []
        for batch in batches:
            cohort = batch.cohort
            row_indices = batch.row_indices
            slot_indices = batch.slot_indices
            previous_clicks = cohort.totals.clicks[row_indices]
            self._policy.actions = actions[slot_indices]
            choice = batch.context.serving_stack.policy.decide(
                replace(batch.decision_context, now_s=batch.context.env.now)
            )
            active_rows = cohort.serve_page(cohort.act(row_indices, batch.decision_context, choice))
            is_active = np.isin(row_indices, active_rows, assume_unique=True)
            clicks[slot_indices] = cohort.totals.clicks[row_indices] - previous_clicks
            is_terminated[slot_indices] = ~is_active
            is_refreshed[slot_indices] = choice.first == int(Mechanism.REFRESH)
            self._enqueue_decisions(
                cohort, batch.context, active_rows, slot_indices[is_active], observations
            )
        return clicks, is_terminated, is_refreshed

    def _pop_visits(self, max_count: int) -> Visits:
        """Remove the next visits from the queue, and advance the clock to the last of them."""
        while not len(self._queued_visits):
            self._context, self._queued_visits = next(self._daily_visits)
        visits = self._queued_visits[:max_count]
        self._queued_visits = self._queued_visits[max_count:]
        if (now_s := visits.time_s[-1]) > self._context.env.now:
            self._context.env.run(until=float(now_s))
        return visits

    def _enqueue_decisions(
        self,
        cohort: Cohort,
        context: CohortContext,
        row_indices: Ints,
        slot_indices: Ints,
        observations: Floats,
    ) -> None:
        """Observe the cohort's active sessions. If it has none, send its totals to the fleet."""
        if not row_indices.size:
            context.fleet.record_sessions(cohort.totals)
            return
        decision_context = cohort.observe(row_indices)
        observations[slot_indices] = encode_observations(self.encoder, decision_context)
        self._pending.append(
            _PendingDecisions(cohort, context, row_indices, slot_indices, decision_context)
        )

    def _iter_daily_visits(self, seed: int) -> Iterator[tuple[CohortContext, Visits]]:
        """Yield each day's visits without end. Each repetition of the period has a new context."""
        user_count = int(np.clip(_USERS_PER_SLOT * self.slot_count, _MIN_USERS, _MAX_USERS))
        for repetition in itertools.count():
            first_user_id = np.random.default_rng([seed, repetition]).integers(*_USER_ID_RANGE)
            users = self._world.create_population(first_user_id + np.arange(user_count))
            context = self._create_context(users)
            visit_count = 0
            for day in self._period.days:
                visits = generate_visits(day, self._world, users)
                visit_count += len(visits)
                starts_session = should_start_session(visits, np.asarray(NEUTRAL_SATISFACTION), 0)
                yield context, visits[starts_session]
            if not visit_count:
                raise InputError(
                    "The test period has no visits. Check that a scene is online during it."
                )

    def _create_context(self, users: Population) -> CohortContext:
        """Return a new clock, network, fleet and rate limiter for `users`."""
        scenario = self._world.scenario
        policy = RateLimitedPolicy(self._policy, TokenBucket(self._epsilon), scenario.seed)
        return CohortContext(
            simpy.Environment(),
            self._world,
            users,
            self._world.create_behaviour(users),
            NetworkSimulator(scenario, users.id, users.network_class),
            SharedFleet([self._tenant]).clients[0],
            replace(self._serving_stack, policy=policy),
            self._period.end_s,
        )
