"""Tests of the queueing simulation of one GPU replica, and of its latency table."""

from dataclasses import replace

import numpy as np
import pytest

from cloud.serving.replica import LatencyTable, Replica

UNBATCHED_REPLICA = Replica((10,), queue_size=10_000, timeout_ms=1e9)
BATCHED_REPLICA = Replica(tuple(range(22, 42, 2)), queue_size=50, timeout_ms=800)


@pytest.mark.parametrize("load", [0.3, 0.6, 0.8])
def test_unbatched_replica_matches_an_m_d_1_queue(load):
    queueing_ms = UNBATCHED_REPLICA.simulate_latencies_ms(load, request_count=100_000).mean() - 10
    assert queueing_ms == pytest.approx(10 * load / (2 * (1 - load)), rel=0.05)


def test_batching_sustains_a_load_above_the_unbatched_capacity():
    # This load is 200 requests per second. Without batching, the capacity would be 45.
    latencies_ms = BATCHED_REPLICA.simulate_latencies_ms(0.8)
    assert np.isfinite(latencies_ms).all()
    assert latencies_ms.min() == pytest.approx(22)


@pytest.mark.parametrize(
    ("replica", "max_latency_ms"),
    [
        (BATCHED_REPLICA, 6 * 40),
        (replace(BATCHED_REPLICA, queue_size=10_000, timeout_ms=300), 300 + 40),
    ],
)
def test_overload_drops_excess_requests_and_latency_stays_bounded(replica, max_latency_ms):
    latencies_ms = replica.simulate_latencies_ms(2.0)
    assert np.isinf(latencies_ms).mean() == pytest.approx(0.5, abs=0.02)
    assert latencies_ms[np.isfinite(latencies_ms)].max() <= max_latency_ms + 1e-6


def test_latency_table_interpolates_and_extrapolates_loads():
    table = LatencyTable.from_replica(BATCHED_REPLICA, (0, 0.6, 0.7, 3))

    def sample_latencies_ms(load):
        return table.sample_latency_ms(np.full(10_000, load), np.linspace(0, 0.9999, 10_000))

    expected = np.quantile(BATCHED_REPLICA.simulate_latencies_ms(0.65), [0.5, 0.99])
    assert np.quantile(sample_latencies_ms(0.65), [0.5, 0.99]) == pytest.approx(expected, rel=0.03)
    assert np.isfinite(sample_latencies_ms(10.0)).mean() == pytest.approx(0.1, abs=0.005)
    assert np.isinf(sample_latencies_ms(np.inf)).all()


def test_service_time_above_the_timeout_gives_latency_above_the_timeout():
    table = LatencyTable.from_replica(Replica((2000,) * 10_000, 10_000, timeout_ms=800), (0, 3))
    assert np.all(table.sample_latency_ms(np.array([3.0]), np.array([0.5])) > 800)


def test_measured_service_times_are_interpolated_and_extrapolated_linearly(make_world):
    fleet = {"service_ms": {1: 10, 3: 14, 4: 20}, "max_batch": 6}
    replica = Replica.from_scenario(make_world({"fleet": fleet}).scenario)
    assert replica.service_ms == (10, 12, 14, 20, 26, 32)


@pytest.mark.parametrize(
    ("ranker_name", "shared_fleet", "arm_fleet", "expected_row_ms"),
    [
        ("dnn", {}, {}, 0.1389),  # Table 14 of the SwAN paper.
        ("pepnet", {}, {}, 0.1889),
        ("dcn", {}, {}, 0.1741),
        ("dnn", {"row_ms": 0.3}, {}, 0.3),
        ("dnn", {"row_ms": 0.3}, {"row_ms": 0.02}, 0.02),
        ("dnn", {"service_ms": {1: 5, 2: 6}}, {"row_ms": 0.02}, 0.02),
    ],
)
def test_most_specific_service_time_takes_precedence(
    ranker_name, shared_fleet, arm_fleet, expected_row_ms, make_world
):
    changes = {"fleet": shared_fleet, "arms.a": {"cloud": ranker_name, "fleet": arm_fleet}}
    replica = Replica.from_scenario(make_world(changes).scenario.select_arm("a"))
    assert replica.idle_latency_ms == pytest.approx(4 + 66 * expected_row_ms)
