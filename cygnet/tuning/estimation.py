"""Estimate points of the ε frontier from a response curve and the queue model, without simulating.

The fleet affects users only through each interval's re-fresh share and latency. So a gain is the
mean, over the intervals of the test, of the curve's gain at the share that the fleet serves then.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from cloud.serving.fleet import TRAILING_SESSION_COUNT, RefreshDemand, TrafficDemand
from cloud.serving.replica import LatencyTable, Replica, compute_cost_per_1000_requests
from cygnet.analysis.reports.curve import ResponseCurve
from cygnet.analysis.reports.run import ServingMetrics
from cygnet.analysis.reports.sweep import SweepPoint
from cygnet.analysis.serving_metrics import LATENCY_QUANTILES, mark_limit_violations
from cygnet.pipeline.metering import HourlyCases, ServiceMeter
from cygnet.stats.estimates import Estimate, Lift
from cygnet.stats.lifts import LiftArray
from cygnet.stats.missing_reasons import MissingReason
from cygnet.tuning.curve_interpolation import CurveInterpolator
from cygnet.tuning.sweep_arms import BASELINE_ARM_NAME, build_sweep_arms
from scenarios.policies import get_policy_spec
from scenarios.schema import Scenario
from sim.arrays import Bools, Floats, Ints
from sim.clock import DAY_S, HOUR_S
from sim.incidents import IncidentSchedule
from sim.users import compute_sessions_per_active_day

MAX_RELIABLE_UTILISATION = 0.95
"""Above this load, retries can overload the fleet, so a point must be simulated."""
MAX_RELIABLE_FAILURE_RATE = 0.02
"""A point must be simulated if its load and the incidents make this share of requests fail."""
RELATIVE_MODEL_ERROR = 0.01
"""The standard error that interpolation and the queue model add, as a share of the lift."""
_SAMPLES_PER_HOUR = 240
_RATE_FIELDS = ("refresh_rate", "cloud_rate", "device_rate", "bytes_per_session", "timeout_rate")


class _IntervalEffects(NamedTuple):
    """What the fleet does to each case in each interval. The shapes are [cases, intervals]."""

    refreshes: Floats  # sent, per session
    extra_failure_rate: Floats  # of a request, over that on an idle fleet
    retention: Floats  # the share of clicks that extra latency and failed sessions leave


class FrontierEstimator:
    """Estimates the points of one policy in `scenario`, whose response curve is `curve`."""

    def __init__(self, curve: ResponseCurve, scenario: Scenario) -> None:
        arms = build_sweep_arms(scenario, [0], [curve.policy])
        self._scenario = scenario.model_copy(update={"arms": arms}).select_arm(BASELINE_ARM_NAME)
        self._curve = curve
        self._interpolator = CurveInterpolator(curve)
        table = LatencyTable(**{name: np.array(rows) for name, rows in curve.latency_table.items()})
        self._load_grid = table.load
        self._meter = ServiceMeter(self._scenario, table)
        self._traffic = TrafficDemand(self._scenario)
        self._incidents = IncidentSchedule(self._scenario)
        self._critical_hours = self._find_critical_hours()
        has_pacing = get_policy_spec(curve.policy).has_pacing
        self._base_demand = RefreshDemand(
            gpu_ms=Replica.from_scenario(self._scenario).gpu_ms_per_request,
            gpu_time_share=np.ones(1),
            max_utilisation=np.array(
                [self._meter.probe.compute_max_utilisation() if has_pacing else math.inf]
            ),
            trailing_refreshes=np.zeros((1, 1)),
        )
        # Simulated users arrive at their normal rate, whatever the incidents.
        starts_s = self._traffic.interval_starts_s
        self._interval_starts_s = starts_s[starts_s < scenario.days * DAY_S]
        durations_s = np.diff(self._interval_starts_s, append=scenario.days * DAY_S)
        hours_of_day = (self._interval_starts_s // HOUR_S % 24).astype(int)
        weights = durations_s * np.take(scenario.users.hourly_traffic, hours_of_day)
        self._interval_weights = weights / weights.sum()
        self._count_needed_gpus = cache(self._find_min_gpu_counts)

    def estimate_points(self, epsilons: Sequence[float], gpu_count: int) -> list[SweepPoint]:
        """Return the baseline's point, and then the policy's point at each of `epsilons`."""
        refresh_demand = self._compute_refresh_demand(tuple(epsilons))
        peak_demand, cases = self._build_peak_cases(refresh_demand)
        hours = self._meter.measure_cases(peak_demand, cases, gpu_count)
        is_violated = mark_limit_violations(self._scenario, hours)
        is_within_limits = np.bincount(cases.case, is_violated) == 0
        effects = self._compute_interval_effects(refresh_demand, gpu_count)
        services = self._build_services(hours, effects)
        is_reliable = self._compute_reliability_mask(services, effects)
        lifts = {
            metric: self._estimate_lifts(metric, effects, is_reliable)
            for metric in self._curve.baseline.lifts
        }
        gpus_needed = self._count_needed_gpus(tuple(epsilons))
        price = self._scenario.fleet.price_per_gpu_day
        return [
            SweepPoint(
                policy=self._curve.policy if index else "device",
                epsilon=epsilon,
                is_estimate=True,
                refresh_rate=services[index].refresh_rate or 0,
                gain=lifts["clicks_per_user"][index],
                ctr_gain=lifts["ctr"][index],
                service=services[index],
                within_limits=bool(is_within_limits[index] and is_reliable[index]),
                gpus_needed=gpus_needed[index],
                extra_orders=self._scale_to_daily_orders(lifts, index),
                provisioned_cost=(count := gpus_needed[index]) and count * price,
            )
            for index, epsilon in enumerate([0.0, *epsilons])
        ]

    def _compute_refresh_demand(self, epsilons: tuple[float, ...]) -> Floats:
        """Return each case's mean re-freshes per session. The baseline is case 0."""
        return np.insert(self._interpolator.compute_refresh_demand(np.array(epsilons)), 0, 0)

    def _find_min_gpu_counts(self, epsilons: tuple[float, ...]) -> list[int | None]:
        peak_cases = self._build_peak_cases(self._compute_refresh_demand(epsilons))
        return self._meter.find_min_gpu_counts(*peak_cases)

    def _build_peak_cases(self, refresh_demand: Floats) -> tuple[RefreshDemand, HourlyCases]:
        """Return each case's demand in its worst hour, and the hours that can be the worst.

        A simulation's demand is a moving average, so its worst hour has more than the mean demand.
        """
        std = self._interpolator.interpolate_linearly(
            attrgetter("refresh_count_std"), refresh_demand
        )
        standard_error = std / math.sqrt(2 * TRAILING_SESSION_COUNT)
        peak_demand = refresh_demand + standard_error * math.sqrt(2 * math.log(self._scenario.days))
        case_indices = np.arange(len(refresh_demand)).repeat(len(self._critical_hours))
        hours = np.tile(self._critical_hours, len(refresh_demand))
        return (
            replace(self._base_demand, trailing_refreshes=peak_demand[None]),
            HourlyCases(case_indices, hours, case_indices),
        )

    def _find_critical_hours(self) -> Ints:
        """Return the hours with traffic that no other hour dominates in every condition."""
        hours = np.arange(24 * self._scenario.days)
        time_s = HOUR_S * (
            hours[:, None] + (np.arange(_SAMPLES_PER_HOUR) + 0.5) / _SAMPLES_PER_HOUR
        )
        sessions_per_s = self._traffic.get_sessions_per_s(time_s)
        conditions = np.hstack(
            [
                sessions_per_s,
                self._incidents.get_lost_gpu_count(time_s),
                self._incidents.get_network_slowdown(time_s),
            ]
        )
        candidates = hours[sessions_per_s.any(axis=1)]
        critical_hours = []
        while candidates.size:
            hour = candidates[conditions[candidates].sum(axis=1).argmax()]
            critical_hours.append(hour)
            candidates = candidates[(conditions[candidates] > conditions[hour]).any(axis=1)]
        return np.array(critical_hours)

    def _compute_interval_effects(self, refresh_demand: Floats, gpu_count: int) -> _IntervalEffects:
        scenario = self._scenario
        time_s = np.tile(self._interval_starts_s, (len(refresh_demand), 1))
        initial_utilisation = self._traffic.compute_initial_request_utilisation(time_s, gpu_count)
        demand = replace(self._base_demand, trailing_refreshes=refresh_demand[None])
        case_indices = np.arange(len(refresh_demand))[:, None]
        refreshes = demand.compute_offered_refreshes(initial_utilisation, case_indices)
        load = initial_utilisation * self._meter.retry_amplification.compute_requests_per_session(
            time_s, initial_utilisation, refreshes
        )

        slowdowns = self._incidents.get_network_slowdown(time_s)
        idle_failure_rate, idle_latency_s = self._measure_requests(np.zeros(1), 1.0)
        failure_rate, latency_s = np.empty((2, *load.shape))
        for slowdown in np.unique(slowdowns):
            mask = slowdowns == slowdown
            failure_rate[mask], latency_s[mask] = self._measure_requests(load[mask], slowdown)
        # Leaving at the initial request loses all of a session's clicks, and at a re-fresh half.
        abandonment = (latency_s - idle_latency_s) / scenario.behaviour.patience_s
        attempt_count = 1 + scenario.serving.retries
        extra_session_failures = failure_rate**attempt_count - idle_failure_rate**attempt_count
        retention = np.exp(-abandonment * (1 + refreshes / 2)) * (1 - extra_session_failures)
        return _IntervalEffects(refreshes, failure_rate - idle_failure_rate, retention)

    def _measure_requests(self, load: Floats, slowdown: float) -> tuple[Floats, Floats]:
        """Return the failure rate and the mean latency in seconds, at each `load`."""
        latencies_ms = self._meter.probe.compute_latencies_ms(self._load_grid[:, None], slowdown)
        failure_rates = np.mean(latencies_ms >= self._scenario.serving.timeout_ms, axis=1)
        return (
            np.interp(load, self._load_grid, failure_rates),
            np.interp(load, self._load_grid, latencies_ms.mean(axis=1) / 1000),
        )

    def _compute_reliability_mask(
        self, services: list[ServingMetrics], effects: _IntervalEffects
    ) -> Bools:
        """Return, for each case, whether the fleet is far enough from overload for an estimate."""
        peak_loads = np.array([service.utilisation for service in services], float)
        failure_rates = effects.extra_failure_rate @ self._interval_weights
        has_few_failures: Bools = failure_rates < MAX_RELIABLE_FAILURE_RATE
        return has_few_failures & (peak_loads < MAX_RELIABLE_UTILISATION)

    def _estimate_lifts(
        self, metric: str, effects: _IntervalEffects, is_reliable: Bools
    ) -> list[Lift]:
        """Return each case's lift over case 0."""
        interpolator = self._interpolator
        if missing_lift := interpolator.find_missing_lift(metric):
            return [missing_lift] * len(is_reliable)
        delivered = effects.refreshes * (1 - effects.extra_failure_rate)
        ratios = np.exp(interpolator.interpolate_log_lift(metric, delivered))
        errors = interpolator.interpolate_linearly(lambda knot: knot.lifts[metric].error, delivered)
        ratios[0], errors[0] = 1, 0
        # A user who leaves takes impressions along with clicks, so CTR is not affected.
        retention = 1 if metric == "ctr" else effects.retention
        totals = (ratios * retention) @ self._interval_weights
        with np.errstate(all="ignore"):  # A fleet without GPUs has no clicks.
            log_lifts = np.log(totals / totals[0])
        lifts = LiftArray.from_log_ratios(
            log_lifts,
            np.hypot(errors @ self._interval_weights, RELATIVE_MODEL_ERROR * log_lifts),
            np.full(len(totals), interpolator.compute_degrees_of_freedom(metric)),
            np.where(
                is_reliable, np.array(None), np.array(Lift.from_reason(MissingReason.NEAR_OVERLOAD))
            ),
        )
        return lifts.to_list()

    def _scale_to_daily_orders(self, lifts: dict[str, list[Lift]], index: int) -> Estimate:
        if self._curve.orders_per_session is None:
            return Estimate.from_reason(MissingReason.NO_ORDERS)
        users = self._scenario.users
        daily_sessions = users.daily_active * compute_sessions_per_active_day(users)
        daily_orders = daily_sessions * self._curve.orders_per_session
        return lifts["orders_per_user"][index].map_monotonic(lambda lift: lift * daily_orders)

    def _build_services(
        self, hours: pd.DataFrame, effects: _IntervalEffects
    ) -> list[ServingMetrics]:
        """Return each case's serving metrics. `hours` has its critical hours' load and latency."""
        scenario = self._scenario
        weights = self._interval_weights
        case_count = len(effects.refreshes)
        columns = {name: hours[name].to_numpy().reshape(case_count, -1) for name in hours}
        busiest_indices = columns["utilisation"].argmax(axis=1)
        worst_indices = columns["p99_ms"].argmax(axis=1)
        rates = {}
        for name in _RATE_FIELDS:
            get_rate = attrgetter(f"service.{name}")
            rates[name] = self._interpolator.interpolate_linearly(get_rate, effects.refreshes)
            rates[name][0] = get_rate(self._curve.baseline) or 0
        rates["timeout_rate"] = (rates["timeout_rate"] + effects.extra_failure_rate).clip(0, 1)
        rates["fallback_rate"] = rates["refresh_rate"] * rates["timeout_rate"]
        rankings = 1 + rates["timeout_rate"] + effects.refreshes
        rates["gpu_cost_per_1000_sessions"] = compute_cost_per_1000_requests(scenario) * rankings

        services = []
        for case, (busiest, worst) in enumerate(zip(busiest_indices, worst_indices, strict=True)):
            utilisation = columns["utilisation"][case, busiest]
            services.append(
                ServingMetrics(
                    busiest_hour=columns["hour"][case, busiest],
                    requests_per_s=columns["requests_per_s"][case, busiest],
                    utilisation=utilisation if np.isfinite(utilisation) else None,
                    worst_hour=columns["hour"][case, worst],
                    **{name: columns[name][case, worst] for name in LATENCY_QUANTILES},
                    meets_p99_limit=scenario.is_within_p99_limit(columns["p99_ms"][case, worst])
                    and bool(columns["classes_fit"][case].all()),
                    **{name: rate[case] @ weights for name, rate in rates.items()},
                    peak_refresh_rate=rates["refresh_rate"][case].max(),
                )
            )
        return services
