"""Tests of the policy factories and the rule-based policies."""

import numpy as np

from controller.policies import POLICY_FACTORIES, AfterClickPolicy
from scenarios.policies import POLICY_SPECS
from sim.protocols import Mechanism


def test_every_declared_policy_has_a_factory():
    assert list(POLICY_FACTORIES) == list(POLICY_SPECS)


def test_after_click_refreshes_exactly_after_pages_with_a_click(make_world, simulate_arm):
    log = simulate_arm(make_world(), policy=AfterClickPolicy(6)).log
    has_click = log.clicked.reshape(len(log), -1, 6).any(axis=2)[:, :-1]
    has_decision = log.asked[:, 1:] > 0
    is_refresh = log.asked[:, 1:] == Mechanism.REFRESH
    assert np.array_equal(is_refresh[has_decision], has_click[has_decision])
    assert 0.2 < has_click[has_decision].mean() < 0.8
