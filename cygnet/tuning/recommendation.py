"""Recommend the smallest ε that achieves nearly the best gain in clicks within the limits."""

from collections.abc import Callable, Mapping

from pydantic import JsonValue

from cygnet.analysis.reports.sweep import Recommendation, RecommendationReason, SweepPoint
from cygnet.analysis.verdicts import EQUIVALENCE_MARGIN
from cygnet.stats.estimates import ALPHA, Lift
from scenarios.policies import get_policy_spec

MIN_GAIN_FRACTION_OF_BEST = 0.95

type PointsByArm = Mapping[str, SweepPoint]
type ArmComparator = Callable[[str, str], Lift]
"""Given two arm names, return the second arm's lift in clicks per user over the first."""


def recommend_epsilon(
    baseline: SweepPoint, points: PointsByArm, compare_arms: ArmComparator, replicate_count: int
) -> Recommendation:
    """Return the point to ship, or the reason why there is none. An oracle cannot be shipped."""
    deployable_points = {
        name: point
        for name, point in points.items()
        if point.epsilon and not get_policy_spec(point.policy).is_oracle
    }
    feasible = {name: point for name, point in deployable_points.items() if point.within_limits}
    if not feasible:
        return _recommend_without_feasible_point(baseline, deployable_points)

    candidates = {name: point for name, point in feasible.items() if not _is_losing_orders(point)}
    if baseline.within_limits:
        if all(point.gain.sign < 0 for point in feasible.values()):
            return _recommend_no_refresh(RecommendationReason.ALL_LOSE_CLICKS)
        if not candidates:
            return _recommend_no_refresh(RecommendationReason.ALL_LOSE_ORDERS)
        if all(map(_is_gain_negligible, candidates.values())):
            return _recommend_no_refresh(
                RecommendationReason.NO_RELEVANT_GAIN, margin=EQUIVALENCE_MARGIN
            )

    if significant_points := _select_significant_gains(candidates):
        return _recommend_smallest_epsilon(significant_points, candidates, compare_arms)
    losing_points: list[JsonValue] = [
        [point.policy, point.epsilon]
        for point in candidates.values()
        if point.gain.get_significant_sign() < 0
    ]
    return _create_empty_recommendation(
        RecommendationReason.NO_SIGNIFICANT_GAIN,
        has_replicates=replicate_count > 1,
        losing_points=losing_points,
    )


def _recommend_without_feasible_point(
    baseline: SweepPoint, deployable_points: PointsByArm
) -> Recommendation:
    if any(map(_may_be_within_limits, [baseline, *deployable_points.values()])):
        return _create_empty_recommendation(RecommendationReason.NEEDS_SIMULATION)
    if not baseline.within_limits:
        if baseline.gpus_needed is None:
            return _create_empty_recommendation(
                RecommendationReason.LIMIT_UNREACHABLE,
                p99_ms=baseline.service.p99_ms,
                worst_hour=baseline.service.worst_hour,
            )
        return _create_empty_recommendation(
            RecommendationReason.FLEET_TOO_SMALL, gpus_needed=baseline.gpus_needed
        )
    if not deployable_points:
        return _create_empty_recommendation(RecommendationReason.NO_SHIPPABLE_POINT)
    smallest = min(deployable_points.values(), key=lambda point: point.epsilon)
    return _recommend_no_refresh(
        RecommendationReason.ALL_EXCEED_LIMITS,
        smallest_epsilon=smallest.epsilon,
        gpus_needed=smallest.gpus_needed,
    )


def _recommend_smallest_epsilon(
    significant_points: PointsByArm, candidates: PointsByArm, compare_arms: ArmComparator
) -> Recommendation:
    """Select from `significant`, and report any smaller ε of `candidates` that may be as good."""
    best_arm = max(significant_points, key=lambda name: _get_gain(significant_points[name]))
    best_gain = _get_gain(significant_points[best_arm])
    near_optimal_points = [
        point
        for point in significant_points.values()
        if _get_gain(point) >= MIN_GAIN_FRACTION_OF_BEST * best_gain
    ]
    selected = min(near_optimal_points, key=lambda point: (point.epsilon, -_get_gain(point)))
    min_lift_over_best = -(1 - MIN_GAIN_FRACTION_OF_BEST) * best_gain
    alternative_epsilons = [
        point.epsilon
        for name, point in candidates.items()
        if point.epsilon < selected.epsilon
        and (compare_arms(best_arm, name).high or 0) >= min_lift_over_best
    ]
    return Recommendation(
        policy=selected.policy,
        epsilon=selected.epsilon,
        reason_code=RecommendationReason.SHIP,
        reason_values={
            "fraction_of_best": MIN_GAIN_FRACTION_OF_BEST,
            "point_count": len(candidates),
            "gain": _get_gain(selected),
            "p99_ms": selected.service.p99_ms,
            "alternative_epsilon": min(alternative_epsilons, default=None),
        },
    )


def _select_significant_gains(points: PointsByArm) -> PointsByArm:
    """Return the points whose gain is positive and significant, by the Benjamini-Hochberg method.

    The largest of several noisy gains is biased upwards, so a correction is needed. With few
    replicates, Bonferroni's correction would keep only the points whose replicates agree by
    coincidence, and the recommendation would change with the seed.
    """
    if not points:
        return {}
    from scipy.stats import false_discovery_control  # Slow to import.

    p_values = [(point.gain.p or 0.0) if _get_gain(point) > 0 else 1.0 for point in points.values()]
    q_values = false_discovery_control(p_values)
    return {
        name: points[name]
        for name, q_value in zip(points, q_values, strict=True)
        if q_value <= ALPHA
    }


def _may_be_within_limits(point: SweepPoint) -> bool:
    """Return whether only a simulation can tell if `point` is within the limits."""
    service = point.service
    return point.needs_simulation and bool(service.meets_p99_limit) and not service.is_overloaded


def _get_gain(point: SweepPoint) -> float:
    return point.gain.value or 0.0


def _is_losing_orders(point: SweepPoint) -> bool:
    return point.extra_orders is not None and point.extra_orders.sign < 0


def _is_gain_negligible(point: SweepPoint) -> bool:
    """Return whether the gain's upper bound is known, nonzero and below `EQUIVALENCE_MARGIN`."""
    return (point.gain.high or EQUIVALENCE_MARGIN) < EQUIVALENCE_MARGIN


def _recommend_no_refresh(code: RecommendationReason, **values: JsonValue) -> Recommendation:
    return Recommendation(policy="device", epsilon=0, reason_code=code, reason_values=values)


def _create_empty_recommendation(code: RecommendationReason, **values: JsonValue) -> Recommendation:
    return Recommendation(reason_code=code, reason_values=values)
