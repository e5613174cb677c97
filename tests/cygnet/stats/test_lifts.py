"""Lifts and their intervals, checked against other libraries and against known true lifts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tea_tasting
from scipy import sparse, stats

from cygnet.stats.estimates import Lift
from cygnet.stats.lifts import (
    adjust_fdr,
    combine_replicate_lifts,
    compute_paired_lifts,
    compute_unpaired_lifts,
)
from cygnet.stats.missing_reasons import MissingReason
from cygnet.stats.unit_metrics import UnitMetrics


def make_unit_metrics(clicks, impressions):
    """Return one arm's CTR by user, from dense arrays of shape [users, groups]."""
    return UnitMetrics(
        weight=np.ones(len(clicks)),
        numerator=sparse.csr_array(clicks.astype(float)),
        denominator=sparse.csr_array(impressions.astype(float)),
    )


def compute_split_test_lifts(control, arm, event="clicks", cuped=False):
    """Apply `compute_unpaired_lifts` to two `UnitMetrics`."""
    return compute_unpaired_lifts(
        control.compute_statistics(), arm.compute_statistics(), event, cuped
    )


def sample_users(rng, shape):
    """Return each user's impression count and click probability."""
    return rng.geometric(0.05, shape), rng.beta(2, 18, shape)


@pytest.mark.parametrize("cuped", [False, True])
def test_unpaired_lift_matches_tea_tasting(cuped):
    rng = np.random.default_rng(0)
    impressions, click_probability = sample_users(rng, 600)
    pre_impressions = rng.poisson(30, 600)
    clicks = rng.binomial(impressions, click_probability)
    pre_clicks = rng.binomial(pre_impressions, click_probability)
    is_treated = np.arange(600) >= 250

    columns = {"clicks": clicks, "impressions": impressions}
    if cuped:
        columns |= {"pre_clicks": pre_clicks, "pre_impressions": pre_impressions}
    frame = pd.DataFrame(columns).assign(arm=is_treated)
    expected = tea_tasting.RatioOfMeans(*columns).analyze(frame, False, True, "arm")

    control, arm = (
        UnitMetrics(is_member.astype(float), clicks, impressions, (pre_clicks, pre_impressions))
        for is_member in (~is_treated, is_treated)
    )
    (lift,) = compute_split_test_lifts(control, arm, cuped=cuped).to_list()
    assert (lift.value, lift.low, lift.p) == pytest.approx(
        (expected.rel_effect_size, expected.rel_effect_size_ci_lower, expected.pvalue)
    )


def test_users_without_impressions_in_a_group_do_not_change_its_lift():
    rng = np.random.default_rng(0)
    impressions, click_probability = sample_users(rng, (80, 1))
    clicks_by_arm = [rng.binomial(impressions, click_probability) for _ in range(2)]

    def compute_lift_fields(inactive_user_count):
        padding = [(0, inactive_user_count), (0, 0)]
        control, arm = (
            make_unit_metrics(np.pad(clicks, padding), np.pad(impressions, padding))
            for clicks in clicks_by_arm
        )
        return compute_split_test_lifts(control, arm).to_list()[0].model_dump()

    assert compute_lift_fields(900) == pytest.approx(compute_lift_fields(0))


@pytest.mark.parametrize("is_paired", [False, True])
def test_intervals_have_95_percent_coverage(is_paired):
    rng = np.random.default_rng(1)
    shape = (300, 1000)
    impressions, click_probability = sample_users(rng, shape)
    control = make_unit_metrics(rng.binomial(impressions, click_probability), impressions)
    if not is_paired:
        impressions, click_probability = sample_users(rng, shape)
    arm = make_unit_metrics(rng.binomial(impressions, 1.1 * click_probability), impressions)
    compute_lifts = compute_paired_lifts if is_paired else compute_split_test_lifts
    lifts = compute_lifts(control, arm, "clicks").to_list()
    assert 0.935 < np.mean([lift.low < 0.1 < lift.high for lift in lifts]) < 0.965


def test_cuped_reduces_the_standard_error_by_the_factor_that_the_correlation_implies():
    rng = np.random.default_rng(0)
    user_count = 40_000
    ones = np.ones(user_count)
    # The correlation is 0.8, so the factor is √(1 − 0.8²) = 0.6.
    pre_period_values = rng.normal(10, 1, user_count)
    values = 0.8 * pre_period_values + rng.normal(2, 0.6, user_count)
    is_treated = np.arange(user_count) % 2 == 1
    arms = [
        UnitMetrics(is_member.astype(float), values, ones, (pre_period_values, ones))
        for is_member in (~is_treated, is_treated)
    ]
    unadjusted = compute_split_test_lifts(*arms)
    adjusted = compute_split_test_lifts(*arms, cuped=True)
    assert adjusted.standard_error / unadjusted.standard_error == pytest.approx(0.6, abs=0.01)

    zeros = np.zeros(user_count)
    arms_with_empty_pre_period = [replace(arm, pre_period=(zeros, zeros)) for arm in arms]
    adjusted = compute_split_test_lifts(*arms_with_empty_pre_period, cuped=True)
    assert adjusted.to_list() == unadjusted.to_list()


def test_daily_monitoring_inflates_false_positives_unless_the_interval_is_always_valid():
    day_count, user_count, experiment_count = 14, 200, 400
    shape = (2, day_count, user_count, experiment_count)
    cumulative_clicks = np.random.default_rng(0).poisson(1, shape).cumsum(axis=1)
    is_fixed_horizon_positive = np.zeros(experiment_count, bool)
    is_always_valid_positive = np.zeros(experiment_count, bool)
    for day in range(day_count):
        control, arm = (
            make_unit_metrics(clicks, np.ones_like(clicks)) for clicks in cumulative_clicks[:, day]
        )
        lifts = compute_split_test_lifts(control, arm)
        is_fixed_horizon_positive |= np.abs(lifts.log_ratio) > lifts.margin

        always_valid = lifts.to_always_valid(np.full(experiment_count, 2 * user_count))
        is_significant = always_valid.p < 0.05
        assert np.array_equal(is_significant, np.abs(always_valid.log_ratio) > always_valid.margin)
        is_always_valid_positive |= is_significant
    assert is_always_valid_positive.mean() < 0.05
    assert is_fixed_horizon_positive.mean() > 0.15


def test_false_discovery_rate_holds_for_small_scenes_with_unequal_arms():
    rng = np.random.default_rng(0)
    has_false_discovery = []
    for _ in range(200):
        users_by_arm = [sample_users(rng, (user_count, 40)) for user_count in (300, 32)]
        control, arm = (
            make_unit_metrics(rng.binomial(impressions, click_probability / 3), impressions)
            for impressions, click_probability in users_by_arm
        )
        (lifts,) = adjust_fdr([compute_split_test_lifts(control, arm)])
        has_false_discovery.append((lifts.q[lifts.is_estimated] <= 0.05).any())
    assert np.mean(has_false_discovery) <= 0.05


def test_replicate_interval_matches_students_paired_test():
    control = np.array([1.0, 2.0, 3.0])
    arm = np.array([1.1, 2.1, 3.4])
    (lift,) = combine_replicate_lifts(control, arm, "clicks").to_list()
    expected = stats.ttest_rel(np.log(arm), np.log(control))
    assert np.log1p([lift.low, lift.high]) == pytest.approx(expected.confidence_interval())


@pytest.mark.parametrize("compute_lifts", [compute_split_test_lifts, compute_paired_lifts])
def test_untestable_group_has_a_reason_and_does_not_affect_other_groups(compute_lifts):
    # Each of the six columns is a group. The first five cannot be tested.
    clicks = np.arange(100) % 3
    no_clicks = np.zeros(100, int)
    two_clicks = np.arange(100) < 2
    impressions = np.full((100, 6), 5)
    impressions[1:, 0] = 0
    impressions[:, 1] = 0
    control_clicks = np.column_stack([clicks, clicks, no_clicks, clicks, clicks, clicks])
    arm_clicks = np.column_stack([clicks, clicks, clicks, no_clicks, two_clicks, 2 * clicks])
    control, arm = (
        make_unit_metrics(np.where(impressions > 0, group_clicks, 0), impressions)
        for group_clicks in (control_clicks, arm_clicks)
    )

    (lifts,) = adjust_fdr([compute_lifts(control, arm, "clicks")])
    *missing_lifts, doubled_lift = lifts.to_list()
    assert missing_lifts == [
        Lift.from_reason(MissingReason.TOO_FEW_UNITS, minimum=30, unit="user"),
        Lift.from_reason(MissingReason.EMPTY_CONTROL),
        Lift.from_reason(MissingReason.NO_EVENTS_IN_CONTROL, event="clicks"),
        Lift.from_reason(MissingReason.NO_EVENTS_IN_TREATMENT, event="clicks"),
        Lift.from_reason(MissingReason.TOO_FEW_EVENTS, minimum=5, unit="user", event="clicks"),
    ]
    assert doubled_lift.value == pytest.approx(1)
    assert doubled_lift.get_significant_sign() == 1
