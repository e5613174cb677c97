"""Tests of the load on a shared GPU fleet: traffic, incidents, re-freshes and retries."""

import numpy as np
import pytest

from cloud.serving.fleet import SharedFleet, Tenant, TrafficDemand
from cloud.serving.replica import LatencyTable, Replica
from cloud.serving.retry_amplification import RetryAmplification
from controller.policies import ConstantPolicy
from sim.clock import DAY_S, HOUR_S
from sim.protocols import Mechanism
from sim.records import SessionTotals

LOSSY_NETWORK = {"share": 1, "latency_ms": 20, "mbps": 50, "loss": 0.5}


@pytest.fixture(scope="module")
def latency_table(make_world):
    replica = Replica.from_scenario(make_world().scenario)
    return LatencyTable.from_replica(replica, (0, 0.5, 0.9, 1, 1.1, 1.5, 2, 3))


def compute_initial_utilisation(scenario, time_s):
    return TrafficDemand(scenario).get_initial_request_utilisation(time_s)


def test_demand_equals_daily_users_times_simulated_sessions_per_user(make_world, simulate_arm):
    world = make_world(
        {"users.count": 20_000, "days": 1, "behaviour.loyalty": 0, "engine.window_minutes": 720}
    )
    sessions = simulate_arm(world).sessions
    sessions_per_user = len(sessions) / len(np.unique(sessions.user))
    sessions_per_day = TrafficDemand(world.scenario).get_sessions_per_s(np.arange(DAY_S)).sum()
    assert sessions_per_day == pytest.approx(3e6 * sessions_per_user, rel=0.02)


def test_incidents_change_the_load_only_during_their_intervals(make_world):
    incidents = [
        {"start_hour": 11, "hours": 2, "daily": True, "gpus_lost": 4},
        {"start_day": 1, "start_hour": 12, "hours": 2, "traffic": 3},
    ]
    time_s = HOUR_S * np.array([10.99, 11, 12.5, 13, 35.5, 36.5, 37.5, 38])
    baseline = compute_initial_utilisation(make_world({"incidents": []}).scenario, time_s)
    actual = compute_initial_utilisation(make_world({"incidents": incidents}).scenario, time_s)
    assert actual / baseline == pytest.approx([1, 2, 2, 1, 2, 6, 3, 1])


def test_refresh_demand_is_weighted_by_traffic_share(make_world, latency_table):
    scenario = make_world().scenario
    fleet = SharedFleet([Tenant(scenario, latency_table, share) for share in (0.75, 0.25)])
    for client, refresh_count in zip(fleet.clients, (0, 4), strict=True):
        sessions = SessionTotals.from_arrivals(np.arange(10), np.zeros(10, int), np.zeros(10))
        # The other five sessions have no impressions, as if their initial requests had failed.
        sessions.impressions[:5] = 6
        sessions.refreshes[:5] = refresh_count
        client.record_sessions(sessions)
    fleet.clients[0].sample_latency_ms(np.array([0.0]), np.array([0.5]))
    offered_refreshes = fleet.compute_refresh_demand().compute_offered_refreshes(np.array(0.1), 0)
    assert offered_refreshes == pytest.approx(0.25 * 4)


def test_hourly_request_rate_matches_simulated_sessions_even_in_overload(
    make_world, simulate_arm, latency_table
):
    outage = {"start_hour": 11, "hours": 2, "gpus_lost": 6}
    world = make_world({"users.count": 20_000, "days": 1, "incidents": [outage]})
    fleet = SharedFleet([Tenant(world.scenario, latency_table)])
    policy = ConstantPolicy(Mechanism.REFRESH)
    sessions = simulate_arm(world, policy=policy, fleet=fleet.clients[0]).sessions
    refresh_demand = fleet.compute_refresh_demand()
    amplification = RetryAmplification(world.scenario, latency_table)
    for hour in (10, 11, 12, 13):
        time_s = np.array([hour * HOUR_S])
        utilisation = fleet.demand.get_initial_request_utilisation(time_s)
        offered_refreshes = refresh_demand.compute_offered_refreshes(utilisation, hour)
        actual = amplification.compute_requests_per_session(time_s, utilisation, offered_refreshes)
        expected = sessions.rankings[sessions.start_s // HOUR_S == hour].mean()
        assert actual == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize(("gpu_count", "expected"), [(8, 1 + 0.5 + 0.25 + 4 * 0.875), (0, 3)])
def test_retries_add_to_requests_per_session(gpu_count, expected, make_world, latency_table):
    changes = {"network.classes": {"a": LOSSY_NETWORK}, "fleet.gpus": gpu_count}
    scenario = make_world(changes).scenario
    time_s = np.zeros(1)
    actual = RetryAmplification(scenario, latency_table).compute_requests_per_session(
        time_s, compute_initial_utilisation(scenario, time_s), np.array([4.0])
    )
    assert actual == pytest.approx(expected, rel=0.01)


def test_sessions_fall_back_to_their_caches_during_an_outage(
    make_world, simulate_arm, latency_table
):
    # All users arrive in the first hour, and all GPUs fail after 30 minutes.
    outage = {"start_hour": 0.5, "hours": 5, "gpus_lost": 8}
    world = make_world(
        {
            "days": 1,
            "users.count": 8000,
            "users.hourly_traffic": [1] + [0] * 23,
            "users.daily_active": 1000,
            "incidents": [outage],
        }
    )
    (client,) = SharedFleet([Tenant(world.scenario, latency_table)]).clients
    record = simulate_arm(world, policy=ConstantPolicy(Mechanism.REFRESH), fleet=client)
    sessions = record.sessions
    outage_page_counts = (record.log.page_time_s > 1801).sum(axis=1)
    is_interrupted = (sessions.start_s < 1800) & (outage_page_counts > 0)
    assert outage_page_counts[is_interrupted].sum() > 100
    assert np.all(sessions.fallbacks[is_interrupted] >= outage_page_counts[is_interrupted])
    assert not sessions.impressions[sessions.start_s > 1800].any()


def test_arm_with_longer_service_time_raises_the_shared_utilisation(make_world, latency_table):
    arms = {
        "a": {"cloud": "swan"},
        "b": {"cloud": "swan", "fleet": {"batch_ms": 12, "row_ms": 0.5223}},
    }
    scenario = make_world({"arms": arms}).scenario
    noon_s = np.array([12 * HOUR_S])
    fleet = SharedFleet([Tenant(scenario.select_arm(arm), latency_table, 0.5) for arm in arms])
    expected = 2 * compute_initial_utilisation(scenario, noon_s)
    assert fleet.demand.get_initial_request_utilisation(noon_s) == pytest.approx(expected)
