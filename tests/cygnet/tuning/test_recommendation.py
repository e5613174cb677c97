"""The rules that select the policy and ε to ship."""

import pytest
from scipy import stats

from cygnet.analysis.reports.run import ServingMetrics
from cygnet.analysis.reports.sweep import RecommendationReason, SweepPoint
from cygnet.display.text import add_text
from cygnet.stats.estimates import Lift
from cygnet.tuning.recommendation import recommend_epsilon


def make_lift(value, standard_error):
    margin = 1.96 * standard_error
    p_value = 2 * stats.norm.sf(abs(value) / standard_error)
    return Lift(value=value, low=value - margin, high=value + margin, p=p_value)


def make_point(
    epsilon, gain, within_limits=True, policy="paced", standard_error=1e-4, gpus_needed=12
):
    return SweepPoint(
        policy=policy,
        epsilon=epsilon,
        refresh_rate=0,
        gain=make_lift(gain, standard_error),
        ctr_gain=make_lift(epsilon, standard_error),
        service=ServingMetrics(**dict.fromkeys(ServingMetrics.model_fields, 1)),
        within_limits=within_limits,
        gpus_needed=gpus_needed,
    )


def recommend_point(*points, baseline=None, standard_error=1e-4):
    """Return the recommendation with its text. `standard_error` is of a difference of gains."""
    points_by_arm = {str(index): point for index, point in enumerate(points)}

    def compare_arms(control, arm):
        difference = points_by_arm[arm].gain.value - points_by_arm[control].gain.value
        return make_lift(difference, standard_error)

    baseline = baseline or make_point(0, 0, policy="device")
    return add_text(recommend_epsilon(baseline, points_by_arm, compare_arms, replicate_count=3))


def test_smallest_epsilon_within_95_percent_of_the_best_shippable_gain_is_recommended():
    recommendation = recommend_point(
        make_point(0.05, 0.090),
        make_point(0.1, 0.096),
        make_point(0.1, 0.0955, policy="meta"),
        make_point(0.2, 0.1),
        make_point(0.5, 0.2, within_limits=False),
        make_point(0.02, 0.5, policy="oracle"),
    )
    assert (recommendation.policy, recommendation.epsilon) == ("paced", 0.1)
    assert recommendation.reason_values["alternative_epsilon"] is None
    assert "not yet known" not in recommendation.reason


def test_smaller_epsilon_that_cannot_be_ruled_out_is_reported():
    points = [make_point(0.05, 0.09), make_point(0.2, 0.1)]
    recommendation = recommend_point(*points, standard_error=0.01)
    assert recommendation.epsilon == 0.2
    assert recommendation.reason_values["alternative_epsilon"] == 0.05
    assert "not yet known whether ε = 0.05 would do as well" in recommendation.reason


def test_largest_of_many_noisy_gains_is_not_significant():
    points = [make_point(step / 10, 0.0042 * step, standard_error=0.01) for step in range(1, 6)]
    recommendation = recommend_point(*points)
    assert recommendation.epsilon is None
    assert recommendation.reason_code == RecommendationReason.NO_SIGNIFICANT_GAIN
    assert recommendation.reason.startswith("Not yet known")


@pytest.mark.parametrize(
    ("point", "expected_code"),
    [
        (make_point(0.1, -0.05), RecommendationReason.ALL_LOSE_CLICKS),
        (make_point(0.1, 0.05, within_limits=False), RecommendationReason.ALL_EXCEED_LIMITS),
    ],
)
def test_no_refresh_is_recommended_if_points_lose_clicks_or_exceed_limits(point, expected_code):
    recommendation = recommend_point(point)
    assert (recommendation.policy, recommendation.epsilon) == ("device", 0)
    assert recommendation.reason_code == expected_code


@pytest.mark.parametrize(
    ("gpus_needed", "expected_code", "expected_text"),
    [
        (12, RecommendationReason.FLEET_TOO_SMALL, "need 12 GPUs"),
        (None, RecommendationReason.LIMIT_UNREACHABLE, "no number of GPUs"),
    ],
)
def test_baseline_outside_the_limits_reports_gpus_needed(gpus_needed, expected_code, expected_text):
    baseline = make_point(0, 0, within_limits=False, policy="device", gpus_needed=gpus_needed)
    recommendation = recommend_point(make_point(0.1, 0.05, within_limits=False), baseline=baseline)
    assert recommendation.epsilon is None
    assert recommendation.reason_code == expected_code
    assert expected_text in recommendation.reason


def test_significant_gain_is_preferred_to_a_larger_insignificant_one():
    points = [make_point(0.05, 0.010), make_point(0.5, 0.012, standard_error=0.01)]
    assert recommend_point(*points).epsilon == 0.05


def test_small_epsilon_is_not_preferred_for_its_small_standard_error():
    larger_points = [  # Each has p = 0.007, which Bonferroni's correction would reject.
        make_point(step / 20, 0.01 * step, standard_error=0.01 * step / 2.7)
        for step in range(2, 11)
    ]
    assert recommend_point(make_point(0.05, 0.01), *larger_points).epsilon == 0.5


def test_gain_within_the_equivalence_margin_is_not_recommended():
    recommendation = recommend_point(make_point(0.5, 4e-5, standard_error=1e-6))
    assert recommendation.reason_code == RecommendationReason.NO_RELEVANT_GAIN
    assert "as much as 0.1%" in recommendation.reason


def test_point_that_loses_orders_is_not_recommended():
    losing_point = make_point(0.5, 0.05).model_copy(update={"extra_orders": make_lift(-900, 50)})
    assert recommend_point(losing_point).reason_code == RecommendationReason.ALL_LOSE_ORDERS
    assert recommend_point(losing_point, make_point(0.1, 0.01)).epsilon == 0.1
