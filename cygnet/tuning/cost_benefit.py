"""The net value of re-freshes: their extra orders, minus the cost of the GPUs that they need."""

from collections.abc import Callable, Iterable, Sequence

from pydantic import JsonValue

from cygnet.analysis.reports.sweep import FleetOption, FleetReason, SweepPoint
from cygnet.stats.estimates import Estimate
from cygnet.tuning.recommendation import PointsByArm
from scenarios.policies import get_policy_spec
from scenarios.schema import Scenario

type PointSimulator = Callable[[int, list[str]], PointsByArm]
"""Given a number of GPUs and arm names, simulate those arms' points on a fleet of that size."""

_ZERO_ESTIMATE = Estimate(value=0, low=0, high=0)


def compute_net_values(
    scenario: Scenario, baseline_gpus: int, points: PointsByArm, simulate_points: PointSimulator
) -> tuple[PointsByArm, FleetOption]:
    """Return each point with its net value, and the best combination of a point and a fleet.

    A point that needs more GPUs than the scenario's fleet has is simulated again on enough GPUs. A
    pacing policy is also simulated on `baseline_gpus`, the number that policy `device` needs. There
    it re-freshes only outside the peak hours, at no extra cost.
    """
    scenario_gpus = scenario.fleet.gpus
    constrained_arms = _list_constrained_arms(points, scenario_gpus)
    unconstrained = _simulate_with_enough_gpus(points, constrained_arms, simulate_points)
    gpus_by_arm = {
        name: point.gpus_needed for name, point in unconstrained.items() if point.gpus_needed
    }
    pacing_arms = [
        name
        for name, point in points.items()
        if get_policy_spec(point.policy).has_pacing and gpus_by_arm.get(name, 0) > baseline_gpus
    ]
    constrained = [(points[name], scenario_gpus) for name in constrained_arms]
    if pacing_arms and baseline_gpus != scenario_gpus:
        off_peak_points = simulate_points(baseline_gpus, pacing_arms)
        constrained += [(point, baseline_gpus) for point in off_peak_points.values()]

    valued_points = dict(points)
    options = []
    for name, gpu_count in gpus_by_arm.items():
        option = _build_option(scenario, unconstrained[name], gpu_count, baseline_gpus)
        options.append(option)
        fields = {
            "gpus_needed": gpu_count,
            "provisioned_cost": unconstrained[name].provisioned_cost,
            "extra_orders": option.extra_orders,
            "net_value": option.net_value,
            "break_even": option.break_even,
        }
        valued_points[name] = points[name].model_copy(update=fields)
    options += [
        _build_option(scenario, point, gpu_count, baseline_gpus)
        for point, gpu_count in constrained
        if point.within_limits
    ]
    best_fleet = _select_best_fleet(options, baseline_gpus, scenario.fleet.price_per_gpu_day)
    return valued_points, best_fleet


def _list_constrained_arms(points: PointsByArm, gpu_count: int) -> list[str]:
    """Return the arms that need more than `gpu_count` GPUs."""
    return [name for name, point in points.items() if (point.gpus_needed or 0) > gpu_count]


def _simulate_with_enough_gpus(
    points: PointsByArm, constrained_arms: list[str], simulate_points: PointSimulator
) -> PointsByArm:
    """Return `points`, with each of `constrained_arms` simulated on a large enough fleet.

    On a fleet that is too small, `gpus_needed` is only an estimate. So the fleet grows until the
    simulation confirms that it is large enough.
    """
    points = dict(points)
    while constrained_arms:
        gpu_count = max(points[name].gpus_needed or 0 for name in constrained_arms)
        resimulated = simulate_points(gpu_count, constrained_arms)
        points.update(resimulated)
        constrained_arms = _list_constrained_arms(resimulated, gpu_count)
    return points


def _build_option(
    scenario: Scenario, point: SweepPoint, gpu_count: int, baseline_gpus: int
) -> FleetOption:
    extra_orders = point.extra_orders or Estimate()
    order_value = scenario.order_value or 0
    cost = (gpu_count - baseline_gpus) * scenario.fleet.price_per_gpu_day
    break_even = None
    if extra_orders.value and extra_orders.value > 0:
        break_even = max(cost, 0) / extra_orders.value
    return FleetOption(
        policy=point.policy,
        epsilon=point.epsilon,
        gpus=gpu_count,
        extra_orders=extra_orders,
        net_value=extra_orders.map_monotonic(lambda orders: orders * order_value - cost),
        break_even=break_even,
    )


def _select_best_fleet(
    options: Iterable[FleetOption], baseline_gpus: int, price_per_gpu_day: float
) -> FleetOption:
    """Return the option with the highest net value, which may be no re-fresh.

    Only options that can be shipped and that gain orders significantly are candidates.
    """
    candidates = [
        option
        for option in options
        if option.extra_orders.sign > 0 and not get_policy_spec(option.policy).is_oracle
    ]
    baseline = FleetOption(
        policy="device",
        epsilon=0,
        gpus=baseline_gpus,
        extra_orders=_ZERO_ESTIMATE,
        net_value=_ZERO_ESTIMATE,
        break_even=None,
    )
    if not candidates:
        return _add_reason(baseline, FleetReason.NO_SIGNIFICANT_ORDER_GAIN)
    best = max(
        [baseline, *candidates],
        key=lambda option: (option.net_value.value, -option.gpus, option.extra_orders.value),
    )
    if best is baseline:
        min_break_even = min(option.break_even or 0 for option in candidates)
        return _add_reason(baseline, FleetReason.UNPROFITABLE, min_break_even=min_break_even)
    break_even = _compute_marginal_break_even(best, [baseline, *candidates], price_per_gpu_day)
    best = best.model_copy(update={"break_even": break_even})
    code = FleetReason.PROFITABLE if best.net_value.sign > 0 else FleetReason.PROFIT_NOT_SIGNIFICANT
    return _add_reason(best, code, baseline_gpus=baseline_gpus)


def _compute_marginal_break_even(
    best_option: FleetOption, options: Sequence[FleetOption], price_per_gpu_day: float
) -> float:
    """Return the order value below which an option with fewer GPUs is better than `best`."""
    break_even = 0.0
    for option in options:
        extra_gpus = best_option.gpus - option.gpus
        extra_orders = (best_option.extra_orders.value or 0) - (option.extra_orders.value or 0)
        if extra_gpus > 0 and extra_orders > 0:
            break_even = max(break_even, price_per_gpu_day * extra_gpus / extra_orders)
    return break_even


def _add_reason(option: FleetOption, code: FleetReason, **values: JsonValue) -> FleetOption:
    return option.model_copy(update={"reason_code": code, "reason_values": values})
