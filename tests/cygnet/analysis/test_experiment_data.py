"""An experiment that is filtered to one segment of users."""

import pytest

import cygnet


def list_phone_segment_reports(run, arm):
    """Return the report of `arm` for each class of phone."""
    return [run.only("phone", phone).report.arms[arm] for phone in run.trial.segments["phone"]]


def test_segment_report_equals_its_row_of_the_breakdown(heuristic_run):
    arm = heuristic_run.only("phone", "low-end").report.arms["oracle"]
    row = heuristic_run.breakdown("ctr", "phone").arms["oracle"][2]
    assert (arm.lift.low, arm.true_lift.low) == pytest.approx((row.lift.low, row.true_lift.low))
    assert arm.clicks / arm.impressions == pytest.approx(row.value)


def test_impacts_of_the_segments_sum_to_the_overall_impact(heuristic_run):
    impacts = [arm.impact for arm in list_phone_segment_reports(heuristic_run, "oracle")]
    overall = heuristic_run.report.arms["oracle"].impact
    extra_orders = sum(impact.extra_orders.value for impact in impacts)
    assert extra_orders == pytest.approx(overall.extra_orders.value)
    assert sum(impact.gpu_cost for impact in impacts) == pytest.approx(overall.gpu_cost)


def test_request_rates_of_the_segments_sum_to_the_overall_rate(heuristic_run):
    arms = list_phone_segment_reports(heuristic_run, "default")
    expected = heuristic_run.report.arms["default"].true_service.requests_per_s
    assert sum(arm.true_service.requests_per_s for arm in arms) == pytest.approx(expected)


def test_segment_latency_equals_that_of_a_run_with_only_its_network(heuristic_run, tmp_path):
    actual = heuristic_run.only("network", "weak").report.arms["default"].true_service
    weak_network = heuristic_run.scenario.network.classes["weak"].model_dump() | {"share": 1}
    replay = cygnet.replay(heuristic_run, {"network.classes": {"weak": weak_network}}, out=tmp_path)
    expected = replay.report.arms["default"].true_service
    assert (actual.p50_ms, actual.p99_ms) == pytest.approx((expected.p50_ms, 800), rel=0.01)
    assert heuristic_run.report.arms["default"].true_service.p99_ms < 150


def test_segment_tables_contain_only_its_users(heuristic_run):
    segment = heuristic_run.only("network", "weak")
    row_filter = "view == 'truth' and arm == 'default'"
    sessions = segment.sessions.query(row_filter)
    user_indices = [*sessions["user"], *segment.traces["user"]]
    assert set(heuristic_run.trial.users["segment_network"][user_indices]) == {"weak"}

    timeout_rate = sessions["timeouts"].sum() / sessions["cloud_requests"].sum()
    assert segment.report.arms["default"].true_service.timeout_rate == timeout_rate
    assert segment.hours.query(row_filter)["sessions"].sum() == len(sessions)
    assert segment.scenes["exposure_gini"].isna().all()
