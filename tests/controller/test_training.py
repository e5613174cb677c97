"""Tests of randomized logging, the uplift models and the training of the meta controller."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from cloud.runtime import OnnxModel
from controller.diagnostics import compute_qini_curve
from controller.features import STATE_SIGNALS, ControllerEncoder
from controller.inference import OnDeviceController, choose_mechanisms
from controller.meta_training import compute_smoothed_labels, train_meta_controller
from controller.randomized import REFRESH_RATES, RandomizedPolicy
from controller.threshold_calibration import UNREACHABLE_THRESHOLD, ThresholdCalibrationPolicy
from controller.uplift import fit_uplift_model
from sim.protocols import Mechanism

NEW_CLICKS_INDEX = list(STATE_SIGNALS).index("new_clicks")
USUAL_PAGE_INDEX = list(STATE_SIGNALS).index("usual_page")
AGREES_INDEX = list(STATE_SIGNALS).index("agrees")


@pytest.fixture(scope="module")
def world(make_world):
    return make_world({"users.count": 15_000, "engine.window_minutes": 720})


@pytest.fixture(scope="module")
def randomized_period(world, simulate_arm):
    """Return a `RandomizedPolicy`, and the record of the period in which it was simulated."""
    policy = RandomizedPolicy(ControllerEncoder(world.catalog.category, 6), seed=0)
    return policy, simulate_arm(world, policy=policy)


@pytest.fixture(scope="module")
def decisions(randomized_period):
    policy, record = randomized_period
    return policy.join_outcomes(record.log, horizon=12)


def build_uplift(device, refresh):
    """Return the uplift [N, 3] of each mechanism. One of the arguments may be a scalar."""
    return np.stack(np.broadcast_arrays(0, device, refresh), axis=1).astype(np.float32)


def test_logged_propensities_match_observed_frequencies(decisions):
    for rate in REFRESH_RATES:
        mechanism = decisions.mechanism[np.isclose(decisions.refresh_rate, rate)]
        assert np.mean(mechanism == Mechanism.REFRESH) == pytest.approx(rate, abs=0.012)


def test_one_page_outcomes_sum_to_the_clicks_after_the_first_page(randomized_period):
    policy, record = randomized_period
    decisions = policy.join_outcomes(record.log, horizon=6)
    assert len(decisions) == record.sessions.decisions.sum()
    assert decisions.outcome.sum() == record.log.clicked[:, 6:].sum()


def test_importance_weights_reproduce_the_target_refresh_rate(decisions):
    weights = decisions.compute_importance_weights(0.1)
    rate = weights @ decisions.prior_refresh_count / (weights @ decisions.prior_decision_count)
    assert rate == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("learner", ["t", "x"])
def test_uplift_model_recovers_a_known_effect(learner, decisions):
    has_new_clicks = decisions.state_features[:, NEW_CLICKS_INDEX] > 0
    true_uplift = build_uplift(device=0.05, refresh=np.where(has_new_clicks, 0.3, -0.1))
    click_probability = 0.3 + true_uplift[np.arange(len(decisions)), decisions.mechanism]
    # Averaging the trials of each decision reduces the noise without lengthening the training.
    trial_count = 100
    outcome = np.random.default_rng(0).binomial(trial_count, click_probability) / trial_count
    predict_uplift = fit_uplift_model(replace(decisions, outcome=outcome), learner, seed=0)
    predicted_uplift = predict_uplift(decisions.inputs)
    for group_mask in (has_new_clicks, ~has_new_clicks):
        expected = true_uplift[group_mask].mean(axis=0)
        assert predicted_uplift[group_mask].mean(axis=0) == pytest.approx(expected, abs=0.01)


def test_qini_curve_of_a_uniform_effect_matches_its_closed_form(decisions):
    rng = np.random.default_rng(0)
    effect = rng.random(len(decisions))
    outcome = np.where(decisions.mechanism == Mechanism.REFRESH, effect, 0)
    curve = compute_qini_curve(effect, outcome, decisions)
    assert (curve.gain[10], curve.gain[-1]) == pytest.approx((3 / 8, 1 / 2), abs=0.02)
    assert curve.auuc == pytest.approx(1 / 12, abs=3 * curve.auuc_standard_error)
    random_curve = compute_qini_curve(rng.random(len(decisions)), outcome, decisions)
    assert abs(random_curve.auuc) < 3 * random_curve.auuc_standard_error < 0.01


def test_smoothing_changes_only_refresh_labels_beyond_the_budget():
    uplift = torch.tensor([[0, 0.1, 0.3], [0, -0.1, 0.3], [0, 0.2, 0.1]])
    assert compute_smoothed_labels(uplift, 1, 0.9).tolist() == [[0, 0, 1], [0, 0, 1], [0, 1, 0]]
    expected = torch.tensor([[0, 0.9, 0.1], [0, 0, 1], [0, 1, 0]])
    assert torch.allclose(compute_smoothed_labels(uplift, 1 / 3, 0.9), expected)


@pytest.mark.parametrize(("epsilon", "expected_share"), [(0.0, 0), (0.1, 0.1), (0.9, 0.6)])
def test_meta_targets_the_highest_uplift_and_meets_its_budget_without_a_rate_limiter(
    epsilon, expected_share, decisions, world, simulate_arm
):
    signal = decisions.state_features[:, USUAL_PAGE_INDEX]
    # A re-fresh is the best mechanism at 60% of the decisions.
    uplift = build_uplift(device=0.01, refresh=0.01 + signal - np.quantile(signal, 0.4))
    int8, target_share = train_meta_controller(decisions, uplift, epsilon, 0.9, seed=0)
    assert target_share == pytest.approx(expected_share, abs=0.03)

    encoder = ControllerEncoder.from_world(world)
    calibration = ThresholdCalibrationPolicy(OnDeviceController(int8, encoder), target_share)
    simulate_arm(world, policy=calibration, users=np.arange(5_000))
    controller = OnDeviceController(int8, encoder, calibration.threshold)
    sessions = simulate_arm(world, policy=controller, users=np.arange(5_000, 10_000)).sessions
    actual_share = sessions.refreshes.sum() / sessions.decisions.sum()
    assert actual_share == pytest.approx(target_share, rel=0.1)

    scores = OnnxModel(int8).run(vars(decisions.inputs), chunk_size=1024)
    is_refresh = choose_mechanisms(scores, calibration.threshold).first == Mechanism.REFRESH
    # Under perfect targeting, the mean relative rank would be 1 − expected_share / 2.
    relative_rank = signal.argsort().argsort() / len(signal)
    assert relative_rank[is_refresh].sum() >= (0.88 - expected_share / 2) * is_refresh.sum()


@pytest.mark.parametrize(("cloud_advantage", "is_significant"), [(0.02, False), (1.0, True)])
def test_meta_chooses_the_cloud_order_only_for_a_significant_advantage(
    cloud_advantage, is_significant, decisions
):
    has_new_clicks = decisions.state_features[:, NEW_CLICKS_INDEX] > 0
    uplift = build_uplift(device=np.where(has_new_clicks, 0.1, -cloud_advantage), refresh=-2)
    int8, _ = train_meta_controller(decisions, uplift, 0, 0.9, seed=0)
    state = decisions.state_features.copy()
    state[:, AGREES_INDEX] = 0  # This disables the tie-break in favour of the cloud's order.
    inputs = {"clicks": decisions.click_features, "state": state}
    scores = OnnxModel(int8).run(inputs, chunk_size=1024)
    is_cloud = choose_mechanisms(scores, UNREACHABLE_THRESHOLD).first == Mechanism.CLOUD
    assert np.mean(is_cloud == (~has_new_clicks & is_significant)) > 0.999
