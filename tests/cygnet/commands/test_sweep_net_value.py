"""The net value of a sweep's points and its best fleet, through the public API."""

import pytest

import cygnet

PRICED_SETTINGS = {"days": 2, "users.count": 3_000, "fleet.max_p99_ms": 150, "order_value": 1.2}


def test_net_value_matches_a_manual_calculation(small_run, tmp_path, capsys):
    options = {"out": tmp_path, "workers": 1}
    sweep = cygnet.sweep(
        small_run.scenario, PRICED_SETTINGS, epsilons=[0.5], policies=["random"], **options
    )
    (point,) = sweep.report.points
    arms = {"device": {"policy": "device"}, "random": {"policy": "random", "epsilon": 0.5}}
    run = cygnet.run(sweep.scenario, {"arms": arms}, **options)

    sessions = run.sessions.query("view == 'truth'")
    orders = sessions.groupby("arm")["expected_orders"].sum()
    baseline_sessions = sessions.query("arm == 'device'")
    day_indices = baseline_sessions["start_s"] // 86_400
    daily_user_count = baseline_sessions.groupby(day_indices)["user"].nunique().mean()
    expected_orders = (orders["random"] - orders["device"]) / 2 * 3_000_000 / daily_user_count
    # The tolerance allows for the sampling error of `daily_user_count`.
    assert point.extra_orders.value == pytest.approx(expected_orders, rel=0.04)
    cost = (point.gpus_needed - sweep.report.baseline.gpus_needed) * 24 * 2.5
    assert point.net_value.value == pytest.approx(1.2 * point.extra_orders.value - cost)
    assert point.net_value.low == pytest.approx(1.2 * point.extra_orders.low - cost)
    assert point.break_even == pytest.approx(cost / point.extra_orders.value)
    assert run.report.arms["random"].impact.extra_provisioned_cost == cost > 0

    best_fleet = cygnet.open_sweep(sweep.path).recommended.best_fleet
    assert (best_fleet.policy, best_fleet.gpus) == ("random", point.gpus_needed)
    assert best_fleet.net_value == point.net_value
    sweep.print()
    assert "break even at an order value of" in " ".join(capsys.readouterr().out.split())


def test_best_fleet_does_not_depend_on_the_scenario_fleet_size(paced_run, tmp_path):
    options = {"out": tmp_path, "workers": 1}

    def sweep_on_fleet(gpu_count):
        changes = PRICED_SETTINGS | {"fleet.gpus": gpu_count}
        return cygnet.sweep(paced_run.scenario, changes, epsilons=[0.5], **options)

    constrained = sweep_on_fleet(3)
    unconstrained = sweep_on_fleet(12)
    assert constrained.report.points[0].gain.value < unconstrained.report.points[0].gain.value
    actual = constrained.recommended.best_fleet
    expected = unconstrained.recommended.best_fleet
    assert actual.net_value.value == pytest.approx(expected.net_value.value, rel=0.1)
    assert actual.gpus == expected.gpus > 3
    simulated = cygnet.export(constrained, best_fleet=True, **options).simulated
    assert simulated.within_limits
    assert simulated.extra_orders.value == pytest.approx(actual.extra_orders.value, rel=0.05)
