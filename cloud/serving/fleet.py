"""The GPU fleet under the production traffic that the simulated users represent.

Utilisation is the request rate as a fraction of the fleet's capacity, so it exceeds 1 in overload.
The initial utilisation counts only the initial request of each session, without retries.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cloud.serving.replica import LatencyTable, Replica
from cloud.serving.retry_amplification import RetryAmplification
from scenarios.schema import Scenario
from sim.arrays import Floats, Ints
from sim.clock import HOUR_S
from sim.incidents import IncidentSchedule
from sim.protocols import Fleet
from sim.records import SessionTotals
from sim.users import compute_sessions_per_active_day

TRAILING_SESSION_COUNT = 2_000  # The window of the moving average of re-freshes, over all arms.


class IdleFleet(Fleet):
    """A fleet without queueing, as in the pre-period. Latency is one request's service time."""

    def __init__(self, scenario: Scenario) -> None:
        self._latency_ms = Replica.from_scenario(scenario).idle_latency_ms

    def sample_latency_ms(self, time_s: Floats, quantile: Floats) -> Floats:
        return np.full(len(time_s), self._latency_ms)


class TrafficDemand:
    """The session arrival rate of `users.daily_active` users, and its load on the available GPUs.

    `gpu_ms` is the mean GPU time per request, for a fleet whose arms have different service
    times. It defaults to that of `scenario`.

    Attributes:
        interval_starts_s: The start of each interval in which all conditions are constant.
    """

    def __init__(self, scenario: Scenario, gpu_ms: float | None = None) -> None:
        if gpu_ms is None:
            gpu_ms = Replica.from_scenario(scenario).gpu_ms_per_request
        users = scenario.users
        incidents = IncidentSchedule(scenario)
        hourly_shares = np.array(users.hourly_traffic) / sum(users.hourly_traffic)
        sessions_per_day = users.daily_active * compute_sessions_per_active_day(users)
        rate_by_hour = sessions_per_day * hourly_shares / HOUR_S
        # The arrival rate and the GPU count change only on the hour and at incident boundaries.
        starts_s = np.union1d(HOUR_S * np.arange(24 * scenario.days), incidents.change_times_s)
        self._change_times_s = starts_s[1:]
        hour_of_day = (starts_s // HOUR_S % 24).astype(int)
        traffic_multiplier = incidents.get_traffic_multiplier(starts_s)
        self._sessions_per_s: Floats = rate_by_hour[hour_of_day] * traffic_multiplier
        self._gpu_s_per_request = gpu_ms / 1000
        self._lost_gpu_counts = incidents.get_lost_gpu_count(starts_s)
        self._utilisation = self.compute_initial_request_utilisation(starts_s, scenario.fleet.gpus)
        self.interval_starts_s: Floats = starts_s

    def get_sessions_per_s(self, time_s: Floats) -> Floats:
        """Return the session arrival rate at each of `time_s`."""
        return self._sessions_per_s.take(self._find_interval_indices(time_s))

    def get_initial_request_utilisation(self, time_s: Floats) -> Floats:
        """Return the utilisation at one request per session, or infinity if no GPU is available."""
        return self._utilisation.take(self._find_interval_indices(time_s))

    def compute_initial_request_utilisation(self, time_s: Floats, gpu_count: Ints | int) -> Floats:
        """Return that utilisation for a fleet of another size. The arguments are broadcast."""
        indices = self._find_interval_indices(time_s)
        available_count = gpu_count - self._lost_gpu_counts.take(indices)
        busy_count = self._sessions_per_s.take(indices) * self._gpu_s_per_request
        return np.where(available_count > 0, busy_count / np.maximum(available_count, 1), np.inf)

    def _find_interval_indices(self, time_s: Floats) -> Ints:
        return self._change_times_s.searchsorted(time_s, side="right")


@dataclass(frozen=True)
class RefreshDemand:
    """The re-freshes per session that each arm of a fleet requests when it is not throttled.

    Throttling reacts much faster than a trailing average can, so it is applied separately, in
    `compute_offered_refreshes`.
    """

    gpu_ms: float  # The mean GPU time of an initial request.
    gpu_time_share: Floats  # [arms], the share of the GPU time of all initial requests
    max_utilisation: Floats  # [arms], at which the arm's policy throttles; infinity if it does not
    trailing_refreshes: Floats  # [arms, hours], re-freshes per session

    def compute_offered_refreshes(self, initial_utilisation: Floats, hour: Ints | int) -> Floats:
        """Return the throttled re-freshes per started session, averaged over arms by GPU time."""
        headroom = compute_refresh_headroom(self.max_utilisation, initial_utilisation[..., None])
        arm_refreshes = np.minimum(self.trailing_refreshes.T[hour], headroom)
        return np.asarray(arm_refreshes @ self.gpu_time_share)

    @classmethod
    def merge(cls, shards: Sequence[RefreshDemand]) -> RefreshDemand:
        """Return the mean demand of `shards`, which must describe the same fleet."""
        return replace(
            shards[0],
            trailing_refreshes=np.mean([shard.trailing_refreshes for shard in shards], axis=0),
        )


def compute_refresh_headroom(
    max_utilisation: Floats | float, initial_utilisation: Floats
) -> Floats:
    """Return the re-freshes per session that would raise the utilisation to its maximum."""
    # This is np.clip, which is slower on short arrays.
    clipped_utilisation = np.minimum(np.maximum(initial_utilisation, 1e-9), 1e9)
    return np.maximum(max_utilisation / clipped_utilisation - 1, 0)


class Tenant(NamedTuple):
    """The configuration of one arm on a shared fleet."""

    scenario: Scenario  # The scenario with this arm's serving settings.
    latency_table: LatencyTable
    traffic_share: float = 1.0  # The arm's share of production traffic.
    max_utilisation: float = math.inf


class SharedFleet:
    """A fleet that serves several arms, with one `FleetClient` in `clients` for each.

    The load is the known arrival rate times a trailing average of requests per session. Scaling
    up the simulated request count of a time window would turn sampling noise into overloads.
    Each arm's latency is that of dedicated replicas, and all replicas have the same utilisation.
    """

    def __init__(self, tenants: Sequence[Tenant]) -> None:
        scenario = tenants[0].scenario
        hour_count = 24 * scenario.days
        traffic_shares = np.array([tenant.traffic_share for tenant in tenants])
        arm_gpu_ms = traffic_shares * [
            Replica.from_scenario(tenant.scenario).gpu_ms_per_request for tenant in tenants
        ]
        self._base_demand = RefreshDemand(
            gpu_ms=float(arm_gpu_ms.sum()),
            gpu_time_share=arm_gpu_ms / arm_gpu_ms.sum() if arm_gpu_ms.any() else traffic_shares,
            max_utilisation=np.array([tenant.max_utilisation for tenant in tenants]),
            trailing_refreshes=np.zeros((len(tenants), 1)),
        )
        self.demand = TrafficDemand(scenario, self._base_demand.gpu_ms)
        self.clients = [FleetClient(self, tenant) for tenant in tenants]
        self._request_counts = np.zeros(hour_count)
        # Each arm's trailing re-freshes per session, summed over the requests of each hour.
        self._refresh_sums = np.zeros((len(tenants), hour_count))

    def record_requests(self, time_s: Floats, amplification: RetryAmplification) -> Floats:
        """Record requests at `time_s`, and return the utilisation at each, including retries."""
        trailing_refreshes = np.array([[client.refreshes_per_session] for client in self.clients])
        hour_count = len(self._request_counts)
        hours = np.minimum(time_s / HOUR_S, hour_count - 1)  # A retry can outlast the experiment.
        first_hour = int(hours.min(initial=hour_count))
        request_counts = np.bincount(hours.astype(int) - first_hour)
        hour_slice = slice(first_hour, first_hour + len(request_counts))
        self._request_counts[hour_slice] += request_counts
        self._refresh_sums[:, hour_slice] += trailing_refreshes * request_counts

        current_demand = replace(self._base_demand, trailing_refreshes=trailing_refreshes)
        initial_utilisation = self.demand.get_initial_request_utilisation(time_s)
        offered_refreshes = current_demand.compute_offered_refreshes(initial_utilisation, 0)
        return initial_utilisation * amplification.compute_requests_per_session(
            time_s, initial_utilisation, offered_refreshes
        )

    def compute_refresh_demand(self) -> RefreshDemand:
        """Return the mean demand at each hour's requests, interpolated for hours without any."""
        active_hours = np.flatnonzero(self._request_counts)
        trailing_refreshes = np.zeros(self._refresh_sums.shape)
        if active_hours.size:
            all_hours = np.arange(len(self._request_counts))
            for arm_index, refresh_sums in enumerate(self._refresh_sums):
                hourly_means = refresh_sums[active_hours] / self._request_counts[active_hours]
                trailing_refreshes[arm_index] = np.interp(all_hours, active_hours, hourly_means)
        return replace(self._base_demand, trailing_refreshes=trailing_refreshes)


class FleetClient(Fleet):
    """The interface through which one arm uses a `SharedFleet`."""

    def __init__(self, fleet: SharedFleet, tenant: Tenant) -> None:
        self._fleet = fleet
        self._latency_table = tenant.latency_table
        self._max_utilisation = tenant.max_utilisation
        self._retry_amplification = RetryAmplification(tenant.scenario, tenant.latency_table)
        self._window_size = TRAILING_SESSION_COUNT * tenant.traffic_share
        self._total_weight = 0.0
        self.refreshes_per_session = 0.0

    def sample_latency_ms(self, time_s: Floats, quantile: Floats) -> Floats:
        utilisation = self._fleet.record_requests(time_s, self._retry_amplification)
        return self._latency_table.sample_latency_ms(utilisation, quantile)

    def compute_headroom(self, time_s: Floats) -> Floats:
        if self._max_utilisation == np.inf:
            return super().compute_headroom(time_s)
        initial_utilisation = self._fleet.demand.get_initial_request_utilisation(time_s)
        return compute_refresh_headroom(self._max_utilisation, initial_utilisation)

    def record_sessions(self, sessions: SessionTotals) -> None:
        """Update the moving average `refreshes_per_session` from unthrottled, started sessions."""
        is_unthrottled = self.compute_headroom(sessions.start_s) >= self.refreshes_per_session
        refresh_counts = sessions.refreshes[is_unthrottled & (sessions.impressions > 0)]
        if refresh_counts.size:
            # A cohort has the same weight as its sessions would have if added one at a time.
            cohort_weight = -math.expm1(-refresh_counts.size / self._window_size)
            self._total_weight += cohort_weight * (1 - self._total_weight)
            step_size = cohort_weight / self._total_weight
            deviation = refresh_counts.mean() - self.refreshes_per_session
            self.refreshes_per_session += step_size * deviation
