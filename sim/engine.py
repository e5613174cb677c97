"""The SimPy processes of a simulated period: scenes going online, arrivals and cohorts."""

import math
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import simpy
from scipy import sparse

from sim.arrays import Bools, Ints, compile_kernel
from sim.clock import Period
from sim.cohort import Cohort, CohortContext
from sim.network import NetworkSimulator
from sim.observations import Log
from sim.protocols import Fleet, ServingStack
from sim.records import RolloutResult, SessionTotals
from sim.switchback import SwitchbackSchedule
from sim.visits import (
    NEUTRAL_SATISFACTION,
    Visits,
    generate_visits,
    should_start_session,
    update_satisfaction,
)
from sim.world import World

ALL_USERS = 2**62
"""A number of logged users that exceeds every user id."""
SimpyProcess = Generator[simpy.Event]


@dataclass(frozen=True)
class ArmGroup:
    """The users of one arm, and the components that serve them."""

    user_ids: Ints
    serving_stack: ServingStack
    fleet: Fleet
    world: World | None = None  # from `World.select_arm`, if the arm overrides serving settings


def split_into_shards(user_count: int, max_shard_size: int) -> list[Ints]:
    """Partition a population's user ids round-robin into the fewest shards of bounded size."""
    shard_count = -(-user_count // max_shard_size)
    return [np.arange(shard_index, user_count, shard_count) for shard_index in range(shard_count)]


def simulate_period(
    world: World,
    period: Period,
    groups: Mapping[str, ArmGroup],
    logged_user_count: int = 0,
    schedule: SwitchbackSchedule | None = None,
) -> dict[str, RolloutResult]:
    """Simulate `period` for all `groups` on one clock, and return each arm's result by name.

    Only the users with the lowest ids, up to the given number, are logged. With a switchback
    schedule, all groups must have the same users, and each serves the visits of its own periods.
    """
    env = simpy.Environment(period.start_s)
    simulators = {}
    user_states = None
    for arm_index, (name, group) in enumerate(groups.items()):
        users = world.create_population(group.user_ids)
        if user_states is None or schedule is None:  # The arms of a switchback share their users.
            user_states = _UserStates(len(users))
        context = CohortContext(
            env=env,
            world=group.world or world,
            users=users,
            behaviour=world.create_behaviour(users),
            network=NetworkSimulator(world.scenario, users.id, users.network_class),
            fleet=group.fleet,
            serving_stack=group.serving_stack,
            end_s=period.end_s,
        )
        simulators[name] = _ArmSimulator(context, user_states, logged_user_count)
        env.process(_open_scenes(env, world, period, group.serving_stack))
        env.process(simulators[name].run(period, schedule, arm_index))
    env.run()
    return {name: simulator.build_result() for name, simulator in simulators.items()}


def _open_scenes(
    env: simpy.Environment, world: World, period: Period, serving_stack: ServingStack
) -> SimpyProcess:
    """Notify the retriever and the ranker of each scene when it goes online.

    No event is needed when a scene goes offline, because each session checks its own deadline.
    """
    calendar = world.calendar
    for scene in np.flatnonzero(calendar.is_online_during(period)):
        if calendar.online_s[scene] > env.now:
            yield env.timeout(calendar.online_s[scene] - env.now)
        for stage in (serving_stack.retriever, serving_stack.ranker):
            stage.open_scene(int(scene), world.catalog.stock(int(scene)))


class _UserStates:
    """The state of each user that persists between sessions."""

    def __init__(self, user_count: int) -> None:
        self.satisfaction = np.full(user_count, NEUTRAL_SATISFACTION)
        self.is_in_session = np.zeros(user_count, bool)
        self.last_session_end_s = np.full(user_count, -np.inf)
        self.active_processes: set[simpy.Event] = set()


class _ArmSimulator:
    """Batches one arm's visits into cohorts, so that a user's sessions never overlap."""

    def __init__(
        self, context: CohortContext, user_states: _UserStates, logged_user_count: int
    ) -> None:
        self._context = context
        self._user_states = user_states
        self._logged_user_count = logged_user_count
        self._session_totals: list[SessionTotals] = []
        self._logs: list[Log] = []
        self._exposure: Ints = np.zeros(context.world.catalog.pool.shape, np.int64)

    def run(
        self, period: Period, schedule: SwitchbackSchedule | None, arm_index: int
    ) -> SimpyProcess:
        """Start a cohort at the end of each window of `period`, as a SimPy process."""
        context = self._context
        env = context.env
        window_s = 60 * context.world.scenario.engine.window_minutes
        if schedule and window_s:  # A window must not span two switchback periods.
            window_s = schedule.period_s / math.ceil(schedule.period_s / window_s)
        deferred_visits = None
        for day in period.days:
            visits = generate_visits(day, context.world, context.users)
            if deferred_visits is None:
                deferred_visits = visits[:0]
            batch_time_s = (visits.time_s // window_s + 1) * window_s if window_s else visits.time_s
            window_ends_s, starts = np.unique(batch_time_s, return_index=True)
            stops = [*starts[1:], len(visits)]
            for window_end_s, start, stop in zip(window_ends_s, starts, stops, strict=False):
                yield env.timeout(max(window_end_s - env.now, 0))
                arrivals = visits[start:stop]
                if schedule:
                    arrivals = arrivals[schedule.get_arm_indices(arrivals.time_s) == arm_index]
                pending_visits = Visits.concatenate([deferred_visits, arrivals])
                deferred_visits = self._start_cohort(pending_visits)
        assert deferred_visits is not None
        while len(deferred_visits):
            yield env.all_of(self._user_states.active_processes)
            deferred_visits = self._start_cohort(deferred_visits)
        # An empty cohort gives the result's arrays their shapes if there was no session.
        self._record_cohort(Cohort(context, deferred_visits))

    def build_result(self) -> RolloutResult:
        """Return the totals, exposure and log of all finished sessions."""
        sessions = SessionTotals.concatenate(self._session_totals)
        # Read only the visited scenes' rows: the others have not been given memory pages yet.
        scenes = np.flatnonzero(np.bincount(sessions.scene))
        counts = self._exposure[scenes]
        row_indices, pool_indices = counts.nonzero()
        exposure = sparse.csr_array(
            (counts[row_indices, pool_indices], (scenes[row_indices], pool_indices)),
            self._exposure.shape,
        )
        return RolloutResult(sessions, exposure, Log.concatenate(self._logs))

    def _start_cohort(self, visits: Visits) -> Visits:
        """Start a cohort, and return the visits that depend on an unfinished session's outcome."""
        states = self._user_states
        user_indices = visits.user_indices
        loyalty = self._context.world.scenario.behaviour.loyalty
        is_eligible = should_start_session(visits, states.satisfaction[user_indices], loyalty)
        is_eligible &= visits.time_s >= states.last_session_end_s[user_indices]
        is_started, is_deferred = _select_one_visit_per_user(
            user_indices, is_eligible, states.is_in_session
        )
        if is_started.any():
            process = self._context.env.process(self._simulate_cohort(visits[is_started]))
            states.active_processes.add(process)
        return visits[is_deferred]

    def _simulate_cohort(self, visits: Visits) -> SimpyProcess:
        cohort = Cohort(self._context, visits)
        yield from cohort.simulate()
        states = self._user_states
        user_indices = visits.user_indices
        states.satisfaction[user_indices] = update_satisfaction(
            states.satisfaction[user_indices], cohort.totals.clicks
        )
        states.last_session_end_s[user_indices] = cohort.totals.end_s
        states.is_in_session[user_indices] = False
        states.active_processes.discard(self._context.env.active_process)
        self._record_cohort(cohort)

    def _record_cohort(self, cohort: Cohort) -> None:
        totals = cohort.totals
        catalog = self._context.world.catalog
        self._session_totals.append(totals)
        impressions = _Impressions(totals.scene, cohort.feed.items, totals.impressions)
        _count_exposure(
            self._exposure, catalog.pool, len(catalog.category), impressions, totals.scene.argsort()
        )
        is_logged = totals.user < self._logged_user_count
        if is_logged.any() or not self._logs:
            self._logs.append(cohort.build_log(is_logged.nonzero()[0]))
        if callback := self._context.serving_stack.on_sessions_finished:
            callback(cohort.build_log(np.arange(len(totals))), totals.end_s)


@compile_kernel
def _select_one_visit_per_user(
    user_indices: Ints, is_eligible: Bools, is_in_session: Bools
) -> tuple[Bools, Bools]:
    """Return masks of the visits that start now and that are deferred. Update `is_in_session`."""
    is_started = np.zeros(len(user_indices), np.bool_)
    is_deferred = np.zeros(len(user_indices), np.bool_)
    for visit, user in enumerate(user_indices):
        if is_in_session[user]:
            is_deferred[visit] = True
        elif is_eligible[visit]:
            is_started[visit] = True
            is_in_session[user] = True
    return is_started, is_deferred


class _Impressions(NamedTuple):
    scenes: Ints  # [B]
    items: Ints  # [B, H]
    impression_counts: Ints  # [B], how many leading items of each row were shown


@compile_kernel
def _count_exposure(
    exposure: Ints, pool: Ints, catalog_size: int, impressions: _Impressions, scene_order: Ints
) -> None:
    """Add `impressions` to `exposure`. `scene_order` sorts the sessions by scene."""
    scenes, items, impression_counts = impressions
    pool_index_by_item = np.empty(catalog_size + 1, np.uint32)  # NO_ITEM maps to the last entry.
    current_scene = -1
    for row in scene_order:
        if scenes[row] != current_scene:
            current_scene = scenes[row]
            for pool_index in range(pool.shape[1]):
                pool_index_by_item[pool[current_scene, pool_index]] = pool_index
        for slot in range(impression_counts[row]):
            exposure[current_scene, pool_index_by_item[np.uint32(items[row, slot])]] += 1
