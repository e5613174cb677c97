"""The network between a phone and the cloud: round-trip time, bandwidth, loss and outages."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from scenarios.schema import Scenario
from scenarios.system import NetworkClass
from sim.arrays import Floats, Ints, RngStates, compile_kernel
from sim.incidents import IncidentSchedule
from sim.randomness import KeyedRng, fold_in, to_uniform

_RADIUS_STREAM, _ANGLE_STREAM, _LOSS_STREAM = range(3)
_MAX_Z_SCORE = 9.0
_Z_SCORE_STEP = 0.02
_Z_SCORE_GRID = np.arange(-_MAX_Z_SCORE, _MAX_Z_SCORE + 2 * _Z_SCORE_STEP, _Z_SCORE_STEP)
_BYTES_PER_MS_PER_MBPS = 125


class _NetworkParameters(NamedTuple):
    links: Floats  # [classes, 3]: Mbit/s, loss probability, and fraction of time offline
    log_round_trip_ms: Floats  # [classes, _Z_SCORE_GRID], the quantile function
    class_indices: Ints  # [users]
    coverage_rng_state: RngStates  # [users]
    offline_interval_s: float


class NetworkSimulator:
    """Samples the network time of requests, for users with the given ids and network classes."""

    def __init__(self, scenario: Scenario, user_ids: Ints, class_indices: Ints) -> None:
        settings = scenario.network
        links = settings.classes.values()
        self._incidents = IncidentSchedule(scenario)
        self._parameters = _NetworkParameters(
            links=np.array([(link.mbps or np.inf, link.loss, link.offline) for link in links]),
            log_round_trip_ms=np.array(
                [_compute_log_round_trip_quantiles(link, settings.jitter) for link in links]
            ),
            class_indices=class_indices,
            coverage_rng_state=KeyedRng.from_seed(scenario.seed, "coverage", user_ids).state,
            offline_interval_s=settings.offline_spell_s,
        )

    def sample_transit_ms(
        self, user_indices: Ints, time_s: Floats, rng_state: RngStates, reply_bytes: int
    ) -> Floats:
        """Return each request's round-trip and download time, or infinity if it is lost."""
        transit_ms = _sample_transit_ms(
            self._parameters, user_indices, time_s, rng_state, reply_bytes
        )
        return self._incidents.get_network_slowdown(time_s) * transit_ms


def _compute_log_round_trip_quantiles(link: NetworkClass, jitter: float) -> Floats:
    """Return the log of the round-trip time in ms at each point of `_Z_SCORE_GRID`.

    Measured percentiles are joined by log-normal pieces, and the outer two are extrapolated.
    """
    if link.samples:
        z_scores = special.ndtri((np.arange(len(link.samples)) + 0.5) / len(link.samples))
        return np.asarray(np.interp(_Z_SCORE_GRID, z_scores, np.log(np.sort(link.samples) + 1e-9)))
    if link.latency_ms is not None:
        return np.asarray(np.log(link.latency_ms + 1e-300) + jitter * _Z_SCORE_GRID)
    z_scores = special.ndtri([0.5, 0.95, 0.99])
    log_percentiles = np.log(np.array([link.p50_ms, link.p95_ms, link.p99_ms], float))
    slopes = np.diff(log_percentiles) / np.diff(z_scores)
    piece_indices = np.searchsorted(z_scores[1:2], _Z_SCORE_GRID)
    return np.asarray(log_percentiles[1] + slopes[piece_indices] * (_Z_SCORE_GRID - z_scores[1]))


@compile_kernel
def _sample_transit_ms(
    parameters: _NetworkParameters,
    user_indices: Ints,
    time_s: Floats,
    rng_state: RngStates,
    reply_bytes: int,
) -> Floats:
    links, log_round_trip_ms, class_indices, coverage_rng_state, offline_interval_s = parameters
    transit_ms = np.full(len(rng_state), np.inf)
    for row, user in enumerate(user_indices):
        class_index = class_indices[user]
        mbps = links[class_index, 0]
        loss_probability = links[class_index, 1]
        offline_fraction = links[class_index, 2]
        interval_index = math.floor(time_s[row] / offline_interval_s)
        if (
            to_uniform(fold_in(rng_state[row], _LOSS_STREAM)) >= loss_probability
            and to_uniform(fold_in(coverage_rng_state[user], interval_index)) >= offline_fraction
        ):
            # Draw a z-score by the Box-Muller transform, and interpolate the quantile function.
            radius = math.sqrt(-2 * math.log(to_uniform(fold_in(rng_state[row], _RADIUS_STREAM))))
            angle = 2 * math.pi * to_uniform(fold_in(rng_state[row], _ANGLE_STREAM))
            grid_position = (radius * math.cos(angle) + _MAX_Z_SCORE) / _Z_SCORE_STEP
            grid_index = int(grid_position)
            lower = log_round_trip_ms[class_index, grid_index]
            upper = log_round_trip_ms[class_index, grid_index + 1]
            round_trip_ms = math.exp(lower + (grid_position - grid_index) * (upper - lower))
            transit_ms[row] = round_trip_ms + reply_bytes / (_BYTES_PER_MS_PER_MBPS * mbps)
    return transit_ms
