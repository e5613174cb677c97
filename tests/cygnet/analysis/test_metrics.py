"""The built-in metrics, checked against direct sums over the sessions table."""

import numpy as np
import pytest


def compute_expected_metrics(sessions, user_count):
    """Return every built-in metric of one arm of `heuristic_run`, which lasts three days."""
    user_days = set(zip(sessions.user, sessions.start_s // 86_400, strict=True))
    has_returned = [(user, day + 1) in user_days for user, day in user_days if day < 2]
    # A batch of 8 requests takes 4 ms, and each of a request's 66 candidates takes 0.1741 ms.
    gpu_hours_per_ranking = (4 / 8 + 66 * 0.1741) / 3.6e6
    price_per_gpu_hour = 2.5
    return {
        "ctr": sessions.clicks.sum() / sessions.impressions.sum(),
        "clicks_per_user": sessions.clicks.sum() / user_count,
        "orders_per_user": sessions.orders.sum() / user_count,
        "sessions_per_user": len(sessions) / user_count,
        "order_rate": sessions.orders.sum() / sessions.clicks.sum(),
        "session_depth": sessions.impressions.mean(),
        "next_day_return": np.mean(has_returned),
        "wait": sessions.wait_ms.mean(),
        "cost": 1000 * gpu_hours_per_ranking * price_per_gpu_hour * sessions.rankings.mean(),
    }


def test_every_metric_matches_its_definition(heuristic_run):
    arm = heuristic_run.report.arms["oracle"]
    sessions = heuristic_run.sessions.query("view == 'split' and arm == 'oracle'")
    actual = {name: result.value for name, result in arm.metrics.items()}
    assert actual == pytest.approx(compute_expected_metrics(sessions, arm.users))


def test_expected_orders_match_sampled_orders(heuristic_run):
    sessions = heuristic_run.sessions.query("view == 'truth'")
    assert sessions.expected_orders.sum() == pytest.approx(sessions.orders.sum(), rel=0.08)
