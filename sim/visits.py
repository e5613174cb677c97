"""Generate visits: the times at which each user may start a session, and in which scene.

Visits are the same in every arm. A visit becomes a session with a probability that rises with the
user's satisfaction, unless the user is already in a session. Sessions with more clicks thus make
users return sooner, while a session that occurs in two arms has the same start time and the same
random numbers in both.
"""

from dataclasses import dataclass

import numpy as np

from scenarios.world import UserSettings
from sim.arrays import Bools, Floats, Ints, RngStates, RowBatch, compile_kernel
from sim.clock import DAY_S, Period
from sim.randomness import KeyedRng, fold_in, sample_poisson_process, to_uniform
from sim.users import Population
from sim.world import World

NEUTRAL_SATISFACTION = 0.5
MAX_SATISFACTION = 1.0
_NEUTRAL_START_PROBABILITY = 2 / 3
_NEUTRAL_CLICK_COUNT = 2  # A session with this many clicks has neutral satisfaction.
_SESSION_IDS_PER_DAY = 1 << 16


@dataclass(frozen=True)
class Visits(RowBatch):
    """Potential sessions, one per row, in order of time."""

    user_indices: Ints  # the user's row in the population
    session: Ints  # the id of the session that the visit would become
    time_s: Floats
    scene: Ints
    rng_state: RngStates
    visit_threshold: Floats  # a uniform draw, compared with the probability of starting a session


def generate_visits(day: int, world: World, users: Population) -> Visits:
    """Return the visits of `users` on `day`, omitting those at which no scene is online."""
    scenario = world.scenario
    calendar = world.calendar
    user_indices, ordinals, quantiles = sample_poisson_process(
        KeyedRng.from_seed(scenario.seed, "visit", users.id, day),
        users.sessions_per_day / _NEUTRAL_START_PROBABILITY,
    )
    order = np.argsort(quantiles)
    user_indices = user_indices[order]
    session_ids = day * _SESSION_IDS_PER_DAY + ordinals[order]
    time_s = day * DAY_S + compute_time_of_day_s(scenario.users, quantiles[order])

    rng = world.create_session_rng(users.id[user_indices], session_ids)
    is_online_today = calendar.is_online_during(Period(range(day, day + 1), len(users)))
    scenes = _choose_scenes(
        rng.derive("scene").state,
        time_s,
        np.flatnonzero(is_online_today),
        calendar.rng_key,
        calendar.online_s,
        calendar.offline_s,
        calendar.traffic,
    )
    visit_threshold = rng.derive("attend").sample_uniform()
    visits = Visits(user_indices, session_ids, time_s, scenes, rng.state, visit_threshold)
    return visits[scenes >= 0]


def compute_time_of_day_s(settings: UserSettings, quantile: Floats) -> Floats:
    """Return the seconds after midnight by which each `quantile` of a day's visits has arrived."""
    cumulative_traffic = np.cumsum([0, *settings.hourly_traffic])
    hour_boundaries_s = np.linspace(0, DAY_S, 25)
    return np.interp(quantile, cumulative_traffic / cumulative_traffic[-1], hour_boundaries_s)


def should_start_session(visits: Visits, satisfaction: Floats, loyalty: float) -> Bools:
    """Return which `visits` become sessions, given their users' satisfaction from 0 to 1.

    At a `loyalty` of 1, satisfaction changes the probability by up to 50% in either direction.
    """
    probability: Floats = _NEUTRAL_START_PROBABILITY * (
        1 + loyalty * (satisfaction - NEUTRAL_SATISFACTION)
    )
    return visits.visit_threshold < probability


def update_satisfaction(satisfaction: Floats, click_counts: Ints) -> Floats:
    """Return the mean of the users' previous `satisfaction` and that of their latest session."""
    session_satisfaction = click_counts / (click_counts + _NEUTRAL_CLICK_COUNT)
    return (satisfaction + session_satisfaction) / 2


@compile_kernel
def _choose_scenes(
    rng_state: RngStates,
    time_s: Floats,
    scenes: Ints,
    scene_rng_key: Ints,
    online_s: Floats,
    offline_s: Floats,
    traffic: Floats,
) -> Ints:
    """Choose an online scene for each visit in proportion to `traffic`, or -1 if none is online.

    The choice is the minimum of one exponential draw per scene, so adding a scene changes only the
    visits that choose it.
    """
    chosen_scenes = np.full(len(rng_state), -1, np.int32)
    for visit in range(len(rng_state)):
        min_exponential = np.inf
        for scene in scenes:
            uniform = to_uniform(fold_in(rng_state[visit], scene_rng_key[scene]))
            # -log(1 - u) ≥ u, so the first comparison avoids most of the logarithms.
            if (
                uniform < min_exponential * traffic[scene]
                and online_s[scene] <= time_s[visit] < offline_s[scene]
            ):
                exponential = -np.log1p(-uniform) / traffic[scene]
                if exponential < min_exponential:
                    chosen_scenes[visit] = scene
                    min_exponential = exponential
    return chosen_scenes
