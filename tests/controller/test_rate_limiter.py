"""Tests of the token bucket that enforces the re-fresh budget."""

from fractions import Fraction

import numpy as np
import pytest

from controller.policies import ConstantPolicy, RandomRefreshPolicy
from controller.rate_limiter import RateLimitedPolicy, TokenBucket
from sim.protocols import Mechanism


class BudgetCheckingPolicy:
    """A wrapper that asserts after every step that `policy` is within the budget `epsilon`."""

    def __init__(self, policy, epsilon):
        self.policy = policy
        self.epsilon = epsilon
        self.decision_count = 0
        self.refresh_count = 0

    def decide(self, decision_context):
        choice = self.policy.decide(decision_context)
        self.decision_count += len(choice.first)
        self.refresh_count += int(np.sum(choice.first == Mechanism.REFRESH))
        assert self.refresh_count <= Fraction(self.epsilon) * self.decision_count
        return choice


def create_always_refresh_policy(epsilon):
    return RateLimitedPolicy(ConstantPolicy(Mechanism.REFRESH), TokenBucket(epsilon), seed=0)


@pytest.mark.parametrize("window_minutes", [0, 30])
@pytest.mark.parametrize("epsilon", [0.0, 0.001, 0.1, 0.29, 1 / 3, 0.5, 0.99, 1.0])
def test_always_refresh_policy_gets_exactly_its_budget(
    epsilon, window_minutes, make_world, simulate_arm
):
    policy = BudgetCheckingPolicy(create_always_refresh_policy(epsilon), epsilon)
    world = make_world({"engine.window_minutes": window_minutes, "users.count": 120})
    sessions = simulate_arm(world, policy=policy).sessions
    assert sessions.decisions.sum() == policy.decision_count > 300
    assert sessions.refreshes.sum() == int(Fraction(epsilon) * policy.decision_count)


def test_denied_refresh_uses_the_fallback_action(make_world, simulate_arm):
    policy = RateLimitedPolicy(RandomRefreshPolicy(1, seed=0), TokenBucket(0.2), seed=0)
    sessions = simulate_arm(make_world(instant=True), policy=policy).sessions
    assert np.array_equal(sessions.reranks, sessions.decisions - sessions.refreshes)


def test_grant_rate_does_not_depend_on_position_in_the_batch(make_world, simulate_arm):
    window_s = 48 * 60
    world = make_world({"users.count": 3000, "engine.window_minutes": window_s // 60})
    sessions = simulate_arm(world, policy=create_always_refresh_policy(0.3)).sessions
    first_half = sessions[sessions.start_s % window_s < window_s / 2]
    assert first_half.refreshes.sum() / first_half.decisions.sum() == pytest.approx(0.3, abs=0.02)


def test_tokens_expire_after_an_hour_and_the_oldest_are_consumed_first():
    bucket = TokenBucket(0.5)
    bucket.add_tokens(20, now_s=0)
    bucket.add_tokens(6, now_s=1800)
    assert bucket.consume_tokens(4) == 4
    bucket.add_tokens(0, now_s=3601)
    assert bucket.consume_tokens(100) == 3
