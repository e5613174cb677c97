"""The selection of the best fleet, from points with given orders and GPU requirements."""

import numpy as np
import pytest

from cygnet.analysis.reports.sweep import FleetReason, SweepPoint
from cygnet.stats.estimates import Estimate
from cygnet.tuning.cost_benefit import compute_net_values
from scenarios.loader import load_scenario


def make_point(extra_orders, standard_error, gpus_needed, epsilon=0.1):
    return SweepPoint.model_construct(
        policy="random",
        epsilon=epsilon,
        extra_orders=Estimate.from_standard_error(extra_orders, standard_error),
        gpus_needed=gpus_needed,
    )


def find_best_fleet(points, baseline_gpus, order_value, price_per_gpu_hour=2.5):
    """Return the best fleet. No point needs more GPUs than `quick` has, so none is simulated."""
    changes = {"fleet.price_per_gpu_hour": price_per_gpu_hour, "order_value": order_value}
    points_by_arm = {str(index): point for index, point in enumerate(points)}
    scenario = load_scenario("quick", changes)
    _, best_fleet = compute_net_values(scenario, baseline_gpus, points_by_arm, None)
    return best_fleet


@pytest.mark.parametrize("seed", range(20))
def test_best_fleet_is_monotonic_in_gpu_price_and_order_value(seed):
    rng = np.random.default_rng(seed)
    samples = zip(rng.normal(300, 200, 6), rng.integers(2, 9, 6), strict=True)
    points = [
        make_point(orders, 50, int(gpu_count), epsilon=index / 10)
        for index, (orders, gpu_count) in enumerate(samples)
    ]
    amounts = [0, 0.1, 0.5, 2, 10, 1_000]
    gpus_by_price = [find_best_fleet(points, 2, 1, price).gpus for price in amounts]
    orders_by_value = [find_best_fleet(points, 2, value).extra_orders.value for value in amounts]
    assert gpus_by_price == sorted(gpus_by_price, reverse=True)
    assert orders_by_value == sorted(orders_by_value)
    assert gpus_by_price[-1] == 2


def test_break_even_counts_only_the_orders_that_need_the_extra_gpus():
    points = [make_point(600, 10, gpus_needed=4), make_point(1_000, 10, gpus_needed=8)]
    assert find_best_fleet(points, 4, order_value=1.2).break_even == pytest.approx(4 * 60 / 400)
    assert find_best_fleet(points, 4, order_value=0.61).gpus == 8
    assert find_best_fleet(points, 4, order_value=0.59).gpus == 4


@pytest.mark.parametrize(
    ("standard_error", "order_value", "expected_code"),
    [
        (10, 0.25, FleetReason.PROFITABLE),
        (400, 0.25, FleetReason.PROFIT_NOT_SIGNIFICANT),
        (10, 0.2, FleetReason.UNPROFITABLE),
        (600, 0.25, FleetReason.NO_SIGNIFICANT_ORDER_GAIN),
    ],
)
def test_fleet_reason_depends_on_profit_and_its_error(standard_error, order_value, expected_code):
    points = [make_point(1_000, standard_error, gpus_needed=8)]
    assert find_best_fleet(points, 4, order_value).reason_code == expected_code
