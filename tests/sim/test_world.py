"""Tests that a generated world has the statistical properties that its settings specify."""

import numpy as np
import pytest

from cloud.heuristics import OracleRanker, RandomRanker
from controller.policies import ConstantPolicy
from scenarios.loader import load_scenario
from sim.clock import DAY_S, HOUR_S
from sim.protocols import Mechanism
from sim.world import World

LARGE_POPULATION = {"users.count": 6000, "engine.window_minutes": 360}
NO_EFFECTS = {f"behaviour.{name}": 0 for name in ("appeal", "taste", "intent", "fatigue")}


def test_launch_scenario_meets_its_minimum_size(simulate_arm):
    world = World.build(load_scenario("launch", {"engine.window_minutes": 360}))
    scenario = world.scenario
    sessions = simulate_arm(world, RandomRanker(0)).sessions
    assert scenario.users.count >= 10_000
    assert scenario.days >= 7
    assert world.scenario.candidate_count >= 60
    assert len(sessions) >= 35_000
    assert sessions.impressions.sum() >= 1_000_000
    assert world.calendar.is_cold[np.unique(sessions.scene)].sum() >= 30


def test_adding_days_or_users_does_not_change_existing_sessions(make_world, simulate_arm):
    short_sessions = simulate_arm(make_world()).sessions
    long_sessions = simulate_arm(make_world({"days": 3, "users.count": 500})).sessions
    short_sessions = short_sessions[short_sessions.end_s < 1.9 * DAY_S]
    long_sessions = long_sessions[(long_sessions.end_s < 1.9 * DAY_S) & (long_sessions.user < 400)]
    for name in ("start_s", "scene", "expected_clicks"):
        assert np.array_equal(
            np.sort(getattr(short_sessions, name)), np.sort(getattr(long_sessions, name))
        )


def test_arrivals_match_session_rate_hourly_traffic_and_scene_traffic(make_world, simulate_arm):
    calendar = [
        {"name": name, "start_day": 0, "end_day": 2, "traffic": traffic}
        for name, traffic in (("small", 1), ("large", 3))
    ]
    scenes = {"evergreen": 0, "per_day": 0, "calendar": calendar}
    world = make_world({**LARGE_POPULATION, "scenes": scenes, "behaviour.loyalty": 0})
    sessions = simulate_arm(world).sessions
    assert len(sessions) == pytest.approx(6000 * 2 * 0.65, rel=0.06)
    assert np.mean(world.calendar.name[sessions.scene] == "large") == pytest.approx(0.75, abs=0.02)
    session_counts_by_hour = np.bincount(
        (sessions.start_s // HOUR_S % 24).astype(int), minlength=24
    )
    assert np.corrcoef(session_counts_by_hour, world.scenario.users.hourly_traffic)[0, 1] > 0.99


def test_session_length_is_geometric_with_a_constant_leave_probability(make_world, simulate_arm):
    leave_overrides = {"behaviour.leave_after_click": 0.4, "behaviour.leave_after_no_click": 0.4}
    sessions = simulate_arm(
        make_world({**LARGE_POPULATION, **leave_overrides}, instant=True)
    ).sessions
    assert sessions.impressions.mean() / 6 == pytest.approx((1 - 0.6**10) / 0.4, rel=0.03)


def test_clicks_match_their_probabilities_and_decay_with_position(make_world, simulate_arm):
    result = simulate_arm(
        make_world({**LARGE_POPULATION, "behaviour.position_decay": 0.3}), RandomRanker(0)
    )
    sessions = result.sessions
    expected = sessions.expected_clicks.sum()
    assert sessions.clicks.sum() == pytest.approx(expected, abs=3 * np.sqrt(expected))
    clicks_by_position = result.log.clicked.reshape(-1, 6).sum(axis=0)
    assert np.exp(np.polyfit(range(6), np.log(clicks_by_position), 1)[0]) == pytest.approx(
        0.7, abs=0.03
    )


def test_clicks_on_a_page_are_independent(make_world, simulate_arm):
    click_overrides = {"behaviour.base_click_rate": 0.5, "behaviour.position_decay": 0.2}
    world = make_world({**LARGE_POPULATION, **click_overrides})
    log = simulate_arm(world, RandomRanker(0)).log.filter_by_page_shown(0)
    log_odds = OracleRanker(world).score(log.build_request(0, log.items[:, :6]))
    probability = 0.8 ** np.arange(6) / (1 + np.exp(-log_odds))
    residuals = (log.clicked[:, :6] - probability) / np.sqrt(probability * (1 - probability))
    assert np.abs(residuals.mean(axis=0)).max() < 0.04
    assert np.abs(np.corrcoef(residuals.T) - np.eye(6)).max() < 0.04


def test_abandonment_is_exponential_in_latency(make_world, simulate_arm):
    latency_overrides = {"fleet.batch_ms": 500, "behaviour.patience_s": 1}
    sessions = simulate_arm(
        make_world({**LARGE_POPULATION, **latency_overrides}, instant=True)
    ).sessions
    assert np.mean(sessions.impressions > 0) == pytest.approx(np.exp(-0.5), abs=0.02)


@pytest.mark.parametrize(
    ("loyalty", "lower_bound", "upper_bound"), [(0, -0.002, 0.002), (1, 0.01, 0.2)]
)
def test_better_ranker_increases_session_count_only_with_loyalty(
    loyalty, lower_bound, upper_bound, make_world, simulate_arm
):
    world = make_world({**LARGE_POPULATION, "behaviour.loyalty": loyalty})
    oracle_session_count = len(simulate_arm(world, OracleRanker(world)).sessions)
    random_session_count = len(simulate_arm(world, RandomRanker(0)).sessions)
    assert lower_bound < oracle_session_count / random_session_count - 1 < upper_bound


def test_intent_correlates_the_categories_of_consecutive_clicks(make_world, simulate_arm):
    def measure_category_repeat_rate(intent):
        world = make_world({**LARGE_POPULATION, **NO_EFFECTS, "behaviour.intent": intent})
        log = simulate_arm(world, RandomRanker(0)).log
        session, slot = np.nonzero(log.clicked)
        category = world.catalog.category[log.items[session, slot]]
        return np.mean((np.diff(category) == 0)[np.diff(session) == 0])

    assert measure_category_repeat_rate(3) > 1.5 * measure_category_repeat_rate(0)


@pytest.mark.parametrize(
    ("relatedness", "lower_bound", "upper_bound"), [(0, -0.1, 0.1), (1, 0.7, 1)]
)
def test_relatedness_sets_the_correlation_of_pools_and_preferences(
    relatedness, lower_bound, upper_bound, make_world
):
    world = make_world({"scenes.relatedness": relatedness})
    mean_attributes = world.catalog.attributes[world.catalog.pool].mean(axis=1)
    pair_indices = np.triu_indices(len(mean_attributes), 1)
    weights = world.scenes.attribute_weights
    assert (
        lower_bound
        < np.corrcoef(
            (mean_attributes @ mean_attributes.T)[pair_indices], (weights @ weights.T)[pair_indices]
        )[0, 1]
        < upper_bound
    )


def test_oracle_first_page_has_at_least_the_baseline_expected_clicks(make_world, simulate_arm):
    single_page = {"behaviour.leave_after_click": 1, "behaviour.leave_after_no_click": 1}
    world = make_world({**single_page, "behaviour.loyalty": 0}, instant=True)
    oracle = simulate_arm(world, OracleRanker(world), ConstantPolicy(Mechanism.REFRESH)).sessions
    baseline = simulate_arm(world).sessions
    _, oracle_indices, baseline_indices = np.intersect1d(
        oracle.start_s, baseline.start_s, return_indices=True
    )
    assert len(oracle_indices) > 400
    assert np.all(
        oracle.expected_clicks[oracle_indices] >= baseline.expected_clicks[baseline_indices] - 1e-6
    )


def test_scene_names_are_unique_and_describe_their_pools(make_world):
    generated_name = make_world().calendar.name[0]
    listed_scene = {"name": generated_name, "start_day": 0, "end_day": 1}
    world = make_world({"scenes.calendar": [listed_scene]})
    names = world.calendar.name
    assert len(set(names)) == len(names)
    assert names[0] == f"{generated_name} 2"
    mean_prices = world.catalog.attributes[world.catalog.pool, 0].mean(axis=1)
    cheap_prices = mean_prices[["cheap" in name.lower() for name in names]]
    upmarket_prices = mean_prices[["upmarket" in name.lower() for name in names]]
    assert np.median(cheap_prices) < -0.3 < 0.3 < np.median(upmarket_prices)
