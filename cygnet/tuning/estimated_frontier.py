"""Choose ε from 0 to 1 with response curves, and confirm the choice by a full simulation."""

import math
from collections.abc import Sequence

import numpy as np

from cygnet.analysis.reports.curve import ResponseCurve
from cygnet.analysis.reports.sweep import (
    FleetOption,
    FleetReason,
    Recommendation,
    SweepPoint,
    SweepReport,
)
from cygnet.execution.workers import Workers
from cygnet.stats.estimates import Lift
from cygnet.tuning.estimation import RELATIVE_MODEL_ERROR, FrontierEstimator
from cygnet.tuning.frontier import simulate_frontier
from cygnet.tuning.recommendation import PointsByArm
from cygnet.tuning.sweep_arms import DEFAULT_SWEEP_EPSILONS, format_arm_name, select_points
from cygnet.tuning.sweep_report import build_sweep_report
from scenarios.schema import Scenario

CANDIDATE_EPSILONS = tuple(percent / 100 for percent in (*range(10), *range(10, 101, 5)))
"""The budgets from which one is recommended."""

type _PointKey = tuple[str, float]


def estimate_frontier(
    scenario: Scenario,
    curves: Sequence[ResponseCurve],
    epsilons: Sequence[float] = CANDIDATE_EPSILONS,
) -> SweepReport:
    """Estimate each curve's point at each of `epsilons`, and recommend one. Text is left empty."""
    estimators = [FrontierEstimator(curve, scenario) for curve in curves]

    def estimate_on_fleet(gpu_count: int) -> tuple[SweepPoint, PointsByArm]:
        points: dict[str, SweepPoint] = {}
        for estimator in estimators:
            baseline, *policy_points = estimator.estimate_points(epsilons, gpu_count)
            points |= {format_arm_name(*_get_key(point)): point for point in policy_points}
        return baseline, points

    def estimate_named_points(gpu_count: int, arm_names: list[str]) -> PointsByArm:
        _, points = estimate_on_fleet(gpu_count)
        return {name: points[name] for name in arm_names}

    baseline, points = estimate_on_fleet(scenario.fleet.gpus)
    return build_sweep_report(
        scenario,
        baseline,
        points,
        lambda control, arm: _compare_estimates(points[control].gain, points[arm].gain),
        estimate_named_points,
    )


def confirm_frontier(scenario: Scenario, estimated: SweepReport, workers: Workers) -> SweepReport:
    """Return a report whose recommendation and best fleet come from simulated points.

    The recommended points of `estimated` are simulated, with those of `DEFAULT_SWEEP_EPSILONS`
    whose estimates cannot be trusted. Unless that confirms them, all those budgets are simulated.
    """
    estimates = {_get_key(point): point for point in estimated.points}
    grid_keys = {key for key in estimates if key[1] in DEFAULT_SWEEP_EPSILONS}
    recommendation = estimated.recommended
    best_fleet = recommendation.best_fleet
    fleet_keys = {_get_key(best_fleet)} if best_fleet and best_fleet.epsilon else set()

    def simulate_points(keys: set[_PointKey], workers: Workers) -> SweepReport:
        ordered_keys = [key for key in estimates if key in keys]
        return simulate_frontier(select_points(scenario, ordered_keys), workers)

    if recommendation.policy is None or not recommendation.epsilon:
        smallest_keys = {key for key in estimates if key[1] == CANDIDATE_EPSILONS[1]}
        return simulate_points(grid_keys | fleet_keys | smallest_keys, workers)

    recommended_key = (recommendation.policy, recommendation.epsilon)
    keys = {recommended_key, *(key for key in grid_keys if estimates[key].needs_simulation)}
    report = fleet_report = simulate_points(keys, workers)
    if fleet_keys and fleet_keys != keys:
        fleet_report = simulate_points(fleet_keys, workers.with_stage_prefix("Best fleet"))
    simulated = {_get_key(point): point for point in (*report.points, *fleet_report.points)}
    confirmed = _confirm_recommendation(
        recommendation, report.recommended, fleet_report.recommended.best_fleet
    )
    # The simulation must not contradict the estimated gain either.
    min_gain = estimates[recommended_key].gain.low or 0
    if confirmed is None or (simulated[recommended_key].gain.high or 0) < min_gain:
        smaller_epsilon = CANDIDATE_EPSILONS[CANDIDATE_EPSILONS.index(recommendation.epsilon) - 1]
        keys |= {*grid_keys, *fleet_keys, (recommendation.policy, smaller_epsilon)}
        return simulate_points(keys, workers.with_stage_prefix("All budgets"))
    points = [
        simulated.get(key, estimate)
        for key, estimate in estimates.items()
        if key in grid_keys or key in simulated
    ]
    return report.model_copy(update={"recommended": confirmed, "points": points})


def _confirm_recommendation(
    estimated: Recommendation, simulated: Recommendation, best_fleet: FleetOption | None
) -> Recommendation | None:
    """Return `estimated` with the figures of `simulated` and `best_fleet`, or None if they differ.

    What depends on all the other budgets, such as a break-even value, is kept from the estimate.
    """
    if (simulated.policy, simulated.epsilon) != (estimated.policy, estimated.epsilon):
        return None
    if best_fleet and estimated.best_fleet:
        if _get_key(best_fleet) != _get_key(estimated.best_fleet):
            return None
        kept_fields: dict[str, object] = {"break_even": estimated.best_fleet.break_even}
        if best_fleet.reason_code == estimated.best_fleet.reason_code == FleetReason.UNPROFITABLE:
            kept_fields["reason_values"] = estimated.best_fleet.reason_values
        best_fleet = best_fleet.model_copy(update=kept_fields)
    simulated_values = {name: simulated.reason_values[name] for name in ("gain", "p99_ms")}
    changes = {
        "is_estimate": False,
        "reason_values": estimated.reason_values | simulated_values,
        "best_fleet": best_fleet,
    }
    return estimated.model_copy(update=changes)


def _compare_estimates(control: Lift, arm: Lift) -> Lift:
    """Return the lift of one estimated point over another, or an empty lift if either is missing.

    Points share their users and replicates, so their errors are taken as fully correlated.
    """
    if control.value is None or control.high is None or arm.value is None or arm.high is None:
        return Lift()
    control_log, control_high, arm_log, arm_high = np.log1p(
        [control.value, control.high, arm.value, arm.high]
    )
    log_lift = arm_log - control_log
    margin = math.hypot(arm_high - control_high - log_lift, 2 * RELATIVE_MODEL_ERROR * control_log)
    value, low, high = np.expm1([log_lift, log_lift - margin, log_lift + margin])
    return Lift(value=value, low=low, high=high)


def _get_key(point: SweepPoint | FleetOption) -> _PointKey:
    return point.policy, point.epsilon
