"""The extra load that retries of failed requests put on the fleet."""

from typing import NamedTuple

import numpy as np

from cloud.serving.latency import LatencyProbe
from cloud.serving.replica import LatencyTable
from scenarios.schema import Scenario
from sim.arrays import Floats, Ints, compile_kernel
from sim.incidents import IncidentSchedule

_OVERLOAD_MULTIPLIERS = np.geomspace(1.2, 1_000, 20)  # They extend the latency table's load grid.
_CONVERGENCE_TOLERANCE = 1e-7
_MAX_ITERATION_COUNT = 500


class _FailureTable(NamedTuple):
    """The share of requests that are dropped, lost or late, by network slowdown and load."""

    load: Floats  # [loads]
    failure_rate: Floats  # [slowdowns, loads]
    max_attempt_count: int


class RetryAmplification:
    """A model of the feedback loop in which failures cause retries, and retries raise the load."""

    def __init__(self, scenario: Scenario, table: LatencyTable) -> None:
        self._incidents = IncidentSchedule(scenario)
        self._slowdowns = np.union1d(
            1, self._incidents.get_network_slowdown(self._incidents.change_times_s)
        )
        loads = np.concatenate([table.load, table.load[-1] * _OVERLOAD_MULTIPLIERS])
        probe = LatencyProbe(scenario, table)
        latencies_ms = probe.compute_latencies_ms(loads[:, None], self._slowdowns[:, None, None])
        failure_rate = np.mean(latencies_ms >= scenario.serving.timeout_ms, axis=2)
        self._failure_table = _FailureTable(loads, failure_rate, 1 + scenario.serving.retries)

    def compute_requests_per_session(
        self, time_s: Floats, initial_utilisation: Floats, offered_refreshes: Floats
    ) -> Floats:
        """Return the equilibrium requests per session, including retries and re-freshes.

        All arguments have the same shape.

        Args:
            time_s: The times, which determine the network slowdown.
            initial_utilisation: The utilisation at one request per session.
            offered_refreshes: The re-freshes of a session whose initial request succeeds.
        """
        slowdowns = self._incidents.get_network_slowdown(time_s)
        slowdown_indices = self._slowdowns.searchsorted(slowdowns)
        return _solve_request_rates(
            self._failure_table,
            slowdown_indices.ravel(),
            initial_utilisation.ravel(),
            offered_refreshes.ravel(),
        ).reshape(time_s.shape)


@compile_kernel
def _solve_request_rates(
    table: _FailureTable,
    slowdown_indices: Ints,
    initial_utilisation: Floats,
    offered_refreshes: Floats,
) -> Floats:
    requests_per_session = np.empty(len(offered_refreshes))
    for row in range(len(offered_refreshes)):
        # Consecutive rows usually have the same inputs, so the previous solution is reused.
        if (
            row > 0
            and slowdown_indices[row] == slowdown_indices[row - 1]
            and initial_utilisation[row] == initial_utilisation[row - 1]
            and offered_refreshes[row] == offered_refreshes[row - 1]
        ):
            requests_per_session[row] = requests_per_session[row - 1]
        else:
            requests_per_session[row] = _solve_fixed_point(
                table, slowdown_indices[row], initial_utilisation[row], offered_refreshes[row]
            )
    return requests_per_session


@compile_kernel
def _solve_fixed_point(
    table: _FailureTable, slowdown_index: int, initial_utilisation: float, offered_refreshes: float
) -> float:
    """Return the requests per session that are consistent with the failure rate they cause.

    The damped iteration starts from one request per session, the state without failures.
    """
    loads = table.load
    failure_rates = table.failure_rate[slowdown_index]
    requests_per_session = 1.0
    step_size = 1.0  # Its sign is the direction of the latest update.
    for _ in range(_MAX_ITERATION_COUNT):
        load = min(initial_utilisation * requests_per_session, loads[-1])
        lower = 0
        while loads[lower + 1] < load:
            lower += 1
        upper = lower + 1
        weight = (load - loads[lower]) / (loads[upper] - loads[lower])
        failure_rate = failure_rates[lower] + weight * (failure_rates[upper] - failure_rates[lower])
        expected_attempts = 0.0
        all_failed_probability = 1.0
        for _ in range(table.max_attempt_count):
            expected_attempts += all_failed_probability
            all_failed_probability *= failure_rate
        expected_refreshes = offered_refreshes * (1 - all_failed_probability)
        residual = expected_attempts + expected_refreshes - requests_per_session
        if abs(residual) < _CONVERGENCE_TOLERANCE:
            break
        is_same_direction = residual * step_size > 0
        if not is_same_direction:  # The latest update overshot.
            step_size = -step_size / 2
        requests_per_session += abs(step_size) * residual
    return requests_per_session
