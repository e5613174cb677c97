"""Tests of network latency, request loss, retries and on-device inference time."""

import numpy as np
import pytest

from controller.policies import ConstantPolicy
from sim.network import NetworkSimulator
from sim.protocols import Mechanism
from sim.randomness import KeyedRng

USER_IDS = np.arange(100_000)


@pytest.fixture
def sample_transit_ms(make_world):
    """Return a function that samples one request per user on a single network class."""

    def sample_requests(link, time_s=0.0, seed=0, **changes):
        link = {"share": 1, "latency_ms": 50, "mbps": 8, **link}
        scenario = make_world({"network.classes": {"only": link}, **changes}).scenario
        network = NetworkSimulator(scenario, USER_IDS, 0 * USER_IDS)
        times_s = np.full(len(USER_IDS), time_s)
        rng_state = KeyedRng.from_seed(seed, USER_IDS).state
        return network.sample_transit_ms(USER_IDS, times_s, rng_state, 20_000)

    return sample_requests


def test_transit_time_is_log_normal_round_trip_plus_download(sample_transit_ms):
    log_round_trip = np.log(sample_transit_ms({}) - 20)  # 20,000 bytes at 1 MB/s take 20 ms.
    assert (log_round_trip.mean(), log_round_trip.std()) == pytest.approx(
        (np.log(50), 0.3), abs=0.01
    )


def test_losses_are_independent_and_offline_intervals_persist(sample_transit_ms):
    def sample_losses(link, time_s, seed):
        return np.isinf(sample_transit_ms(link, time_s, seed))

    for link, expected_loss_after_10_s in (({"loss": 0.2}, 0.2), ({"offline": 0.2}, 1)):
        is_first_lost = sample_losses(link, 0.0, 1)
        assert is_first_lost.mean() == pytest.approx(0.2, abs=0.01)
        assert sample_losses(link, 10.0, 2)[is_first_lost].mean() == pytest.approx(
            expected_loss_after_10_s, abs=0.02
        )
        assert sample_losses(link, 40.0, 3)[is_first_lost].mean() == pytest.approx(0.2, abs=0.02)


def test_network_slowdown_multiplies_transit_time(sample_transit_ms):
    incident_transit_ms = sample_transit_ms({}, incidents=[{"hours": 1, "network_slowdown": 3}])
    assert incident_transit_ms == pytest.approx(3 * sample_transit_ms({}))


def test_inference_time_is_added_to_each_decision(make_world, simulate_arm):
    class IdentityReranker:
        def score(self, phone):
            return phone.cloud_scores

    phone_overrides = {"phones.classes": {"only": {"share": 1, "inference_ms": 40}}}
    sessions = simulate_arm(
        make_world(phone_overrides, instant=True), reranker=IdentityReranker()
    ).sessions
    assert sessions.wait_s == pytest.approx(0.04 * sessions.decisions, abs=1e-6)


def test_initial_requests_and_refills_are_retried_but_refreshes_are_not(make_world, simulate_arm):
    overrides = {"network.classes.all.loss": 0.5, "users.count": 8_000, "behaviour.patience_s": 1e9}
    world = make_world(overrides | {"engine.window_minutes": 720}, instant=True)
    sessions = simulate_arm(world).sessions
    assert np.mean(sessions.impressions == 0) == pytest.approx(0.5**3, abs=0.012)
    assert sessions.rankings.mean() == pytest.approx(1 + 0.5 + 0.25, abs=0.03)
    assert sessions.wait_s[sessions.impressions == 0].max() == pytest.approx(3 * 0.8 + 0.5 + 1)
    refill_counts = sessions.cloud_requests - sessions.rankings
    assert refill_counts[sessions.impressions == 24].max() == 3

    refresh_sessions = simulate_arm(world, policy=ConstantPolicy(Mechanism.REFRESH)).sessions
    assert np.all(refresh_sessions.rankings - refresh_sessions.refreshes <= 3)
    assert refresh_sessions.fallbacks.sum() / refresh_sessions.refreshes.sum() == pytest.approx(
        0.5, abs=0.015
    )
