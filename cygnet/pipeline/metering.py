"""Compute an arm's hourly load on the GPU fleet, and the latency that its users experience."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cloud.serving.fleet import RefreshDemand, TrafficDemand
from cloud.serving.latency import PROBE_COUNT, LatencyProbe
from cloud.serving.replica import LatencyTable
from cloud.serving.retry_amplification import RetryAmplification
from cygnet.analysis.serving_metrics import LATENCY_QUANTILES, mark_limit_violations
from scenarios.schema import Scenario
from sim.arrays import Floats, Ints, RowBatch
from sim.clock import HOUR_S
from sim.incidents import IncidentSchedule

_MAX_GPU_COUNT = 1_000_000
_ROWS_PER_BATCH = 48
_METRIC_COLUMNS = ["requests_per_s", "utilisation", "classes_fit", *LATENCY_QUANTILES]


@dataclass(frozen=True)
class HourlyCases(RowBatch):
    """Hours to measure, one per row. A case is a configuration, which has one or more hours."""

    case: Ints  # numbered from 0
    hour: Ints
    demand_index: Ints  # the column of `RefreshDemand.trailing_refreshes` that applies


class ServiceMeter:
    """Computes load and latency for the production traffic that the simulated users represent.

    `scenario` has the settings of one arm, as `Scenario.select_arm` returns them.

    Attributes:
        probe: The requests whose latency is measured.
        retry_amplification: The model of the load that retries add.
    """

    def __init__(self, scenario: Scenario, latency_table: LatencyTable) -> None:
        self._scenario = scenario
        self._latency_table = latency_table
        self._incidents = IncidentSchedule(scenario)
        self._hours = np.arange(24 * scenario.days)
        self._has_incident = self._incidents.is_active_during(HOUR_S * self._hours, HOUR_S)
        self.probe = LatencyProbe(scenario, latency_table)
        self.retry_amplification = RetryAmplification(scenario, latency_table)

    def with_network(self, network_class: str) -> ServiceMeter:
        """Return a meter with the same load, which measures only the latency of `network_class`."""
        meter = copy.copy(self)
        meter.probe = LatencyProbe(self._scenario, self._latency_table, network_class)
        return meter

    def compute_hourly_metrics(self, refresh_demand: RefreshDemand) -> pd.DataFrame:
        """Return one row for each hour of the test, with `hour` and `_METRIC_COLUMNS`."""
        cases, inverse_indices = self._list_distinct_hours(refresh_demand)
        metrics = self.measure_cases(refresh_demand, cases, self._scenario.fleet.gpus)
        return metrics.take(inverse_indices).reset_index(drop=True).assign(hour=self._hours)

    def find_min_gpu_count(self, refresh_demand: RefreshDemand) -> int | None:
        """Return `find_min_gpu_counts` for the one case that has all the hours of the test."""
        cases, _ = self._list_distinct_hours(refresh_demand)
        return self.find_min_gpu_counts(refresh_demand, cases)[0]

    def find_min_gpu_counts(
        self, refresh_demand: RefreshDemand, cases: HourlyCases
    ) -> list[int | None]:
        """Return the fewest GPUs that serve each case's unthrottled demand within the limits.

        The result is None for a case in which no fleet size meets the limits.
        """
        unthrottled_demand = replace(refresh_demand, max_utilisation=np.array([np.inf]))
        case_count = int(cases.case.max()) + 1
        # All cases are searched together: by quadrupling, and then by bisection.
        max_failing_counts = np.zeros(case_count, int)
        min_passing_counts = np.full(case_count, _MAX_GPU_COUNT + 1)
        while len(cases):
            gpu_counts = np.minimum(
                (max_failing_counts + min_passing_counts) // 2, 4 * max_failing_counts + 4
            )
            metrics = self.measure_cases(unthrottled_demand, cases, gpu_counts[cases.case])
            is_violated = mark_limit_violations(self._scenario, metrics)
            is_unresolved = min_passing_counts - max_failing_counts > 1
            has_failed = np.bincount(cases.case[is_violated], minlength=case_count) > 0
            max_failing_counts = np.where(has_failed, gpu_counts, max_failing_counts)
            min_passing_counts = np.where(
                is_unresolved & ~has_failed, gpu_counts, min_passing_counts
            )
            # An hour that meets the limits on too few GPUs also meets them on more.
            is_relevant = is_violated | ~has_failed[cases.case]
            cases = cases[is_relevant & (min_passing_counts - max_failing_counts > 1)[cases.case]]
        return [count if count <= _MAX_GPU_COUNT else None for count in min_passing_counts.tolist()]

    def measure_cases(
        self, refresh_demand: RefreshDemand, cases: HourlyCases, gpu_count: Ints | int
    ) -> pd.DataFrame:
        """Return `hour` and `_METRIC_COLUMNS` for each row of `cases`, on `gpu_count` GPUs."""
        traffic = TrafficDemand(self._scenario, refresh_demand.gpu_ms)
        gpu_counts = np.broadcast_to(gpu_count, len(cases))
        batches = np.array_split(np.arange(len(cases)), math.ceil(len(cases) / _ROWS_PER_BATCH))
        metrics = np.hstack(
            [
                self._measure_batch(refresh_demand, traffic, cases[batch], gpu_counts[batch])
                for batch in batches
            ]
        )
        columns = dict(zip(_METRIC_COLUMNS, metrics, strict=True))
        return pd.DataFrame(
            {"hour": cases.hour, **columns, "classes_fit": columns["classes_fit"] > 0}
        )

    def _list_distinct_hours(self, refresh_demand: RefreshDemand) -> tuple[HourlyCases, Ints]:
        """Return one case with an hour for each distinct condition, and each hour's row in it.

        Hours without an incident have equal metrics if they have the same time of day and the same
        re-fresh demand.
        """
        incident_keys = np.where(self._has_incident, self._hours, -1)
        refreshes = refresh_demand.trailing_refreshes.T
        conditions = np.column_stack([self._hours % 24, incident_keys, refreshes])
        _, hours, inverse_indices = np.unique(
            conditions, return_index=True, return_inverse=True, axis=0
        )
        return HourlyCases(np.zeros_like(hours), hours, hours), inverse_indices.ravel()

    def _measure_batch(
        self,
        refresh_demand: RefreshDemand,
        traffic: TrafficDemand,
        cases: HourlyCases,
        gpu_counts: Ints,
    ) -> Floats:
        """Return the values of `_METRIC_COLUMNS`, with shape [columns, rows]."""
        # Without an incident, the conditions are constant for the hour, so one time suffices.
        time_count = PROBE_COUNT if self._has_incident[cases.hour].any() else 1
        time_s = HOUR_S * (cases.hour[:, None] + self.probe.hour_fraction[:time_count])
        initial_utilisation = traffic.compute_initial_request_utilisation(
            time_s, gpu_counts[:, None]
        )
        refreshes = refresh_demand.compute_offered_refreshes(
            initial_utilisation, cases.demand_index[:, None]
        )
        requests_per_session = self.retry_amplification.compute_requests_per_session(
            time_s, initial_utilisation, refreshes
        )
        utilisation = initial_utilisation * requests_per_session
        slowdown = self._incidents.get_network_slowdown(time_s)
        latencies_ms = self.probe.compute_latencies_ms(utilisation, slowdown)
        return np.array(
            [
                (traffic.get_sessions_per_s(time_s) * requests_per_session).mean(axis=1),
                utilisation.mean(axis=1),
                self.probe.check_class_limits(utilisation, slowdown),
                *np.quantile(latencies_ms, list(LATENCY_QUANTILES.values()), axis=1),
            ]
        )
