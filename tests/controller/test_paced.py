"""Tests of the paced policy, shadow scoring and the oracle policy."""

import numpy as np
import pytest

from cloud.heuristics import OracleRanker
from controller.features import ControllerEncoder
from controller.oracle import OracleScorer
from controller.paced import PacedPolicy
from controller.policies import ConstantPolicy, RandomRefreshPolicy
from controller.random_streams import derive_decision_rng
from controller.rate_limiter import RateLimitedPolicy, TokenBucket
from controller.shadow import ShadowScoringPolicy
from sim.popularity_ranker import PopularityRanker
from sim.protocols import Mechanism
from sim.randomness import KeyedRng


def create_paced_policy(score_mechanisms, epsilon):
    """Return a rate-limited paced policy without any initial values."""
    bucket = TokenBucket(epsilon)
    return RateLimitedPolicy(PacedPolicy(score_mechanisms, bucket, 3.0, np.zeros(0)), bucket, 0)


class UniformValuePolicy:
    """A paced policy whose re-fresh values are uniform from `min_value` to `min_value + 1`."""

    def __init__(self, epsilon, min_value=0.0):
        self.min_value = min_value
        self.granted_values = []
        self.policy = create_paced_policy(self.score_mechanisms, epsilon)

    def score_mechanisms(self, decision_context):
        rng = derive_decision_rng(KeyedRng.from_seed(1), decision_context.phone)
        refresh_values = self.min_value + rng.sample_uniform()
        return np.stack(np.broadcast_arrays(-1, 0, refresh_values), axis=1)

    def decide(self, decision_context):
        choice = self.policy.decide(decision_context)
        refresh_values = self.score_mechanisms(decision_context)[:, Mechanism.REFRESH]
        self.granted_values.extend(refresh_values[choice.first == Mechanism.REFRESH])
        return choice


@pytest.fixture(scope="module")
def world(make_world):
    return make_world({"users.count": 10_000, "days": 1}, instant=True)


@pytest.mark.parametrize("epsilon", [0.02, 0.1, 0.5, 1.0])
def test_budget_is_spent_on_the_highest_values(epsilon, world, simulate_arm):
    policy = UniformValuePolicy(epsilon)
    sessions = simulate_arm(world, policy=policy).sessions
    assert 0.95 * epsilon <= sessions.refreshes.sum() / sessions.decisions.sum() <= epsilon
    assert np.mean(policy.granted_values) == pytest.approx(1 - epsilon / 2, abs=0.02)


def test_refresh_with_negative_value_is_never_requested(world, simulate_arm):
    policy = UniformValuePolicy(0.5, min_value=-0.9)
    sessions = simulate_arm(world, policy=policy).sessions
    assert sessions.refreshes.sum() / sessions.decisions.sum() == pytest.approx(0.1, abs=0.01)
    assert min(policy.granted_values) > 0


def test_price_rises_as_fleet_headroom_falls():
    policy = PacedPolicy(None, TokenBucket(1.0), 3.0, np.linspace(0, 1, 2000))
    assert policy.compute_price(np.array([5, 1.5, 0])) == pytest.approx([0, 0.5, np.inf], abs=0.01)


@pytest.mark.parametrize("uses_history", [False, True])
def test_shadow_value_is_positive_only_if_the_ranker_uses_session_history(
    uses_history, make_world, simulate_arm
):
    world = make_world({"retrieval.session": 0}, instant=True)
    ranker = OracleRanker(world) if uses_history else PopularityRanker(world.catalog)
    policy = ShadowScoringPolicy(ControllerEncoder(world.catalog.category, 6), 0, ranker)
    log = simulate_arm(world, ranker, policy).log
    decisions = policy.join_outcomes(log, horizon=6)
    max_value = policy.compute_refresh_values(decisions, log, np.zeros(1)).refresh_value.max()
    if uses_history:
        assert max_value > 0.1
    else:
        assert max_value < 1e-5


def test_oracle_gains_over_twice_as_much_as_random_at_the_same_budget(make_world, simulate_arm):
    shifting_intent = {"behaviour.intent": 4, "behaviour.intent_shift": 0.2, "behaviour.loyalty": 0}
    world = make_world({**shifting_intent, "users.count": 4000, "engine.window_minutes": 60})
    ranker = OracleRanker(world)

    def simulate_clicks(policy):
        return simulate_arm(world, ranker, policy).sessions.expected_clicks.sum()

    oracle_policy = create_paced_policy(OracleScorer(world, ranker).score_mechanisms, 0.1)
    baseline_clicks = simulate_clicks(ConstantPolicy(Mechanism.DEVICE))
    random_gain = simulate_clicks(RandomRefreshPolicy(0.1, seed=0)) - baseline_clicks
    oracle_gain = simulate_clicks(oracle_policy) - baseline_clicks
    assert oracle_gain > 2 * random_gain > 0
