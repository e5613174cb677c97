"""Sweeps and serving metrics, through the public API."""

import json

import pytest

import cygnet
from cloud.serving.fleet import TrafficDemand
from cygnet.analysis.notices.runs import RunNotice
from cygnet.analysis.reports.sweep import RecommendationReason

SINGLE_PAGE_BEHAVIOUR = {"leave_after_click": 1, "leave_after_no_click": 1}
UNTRAINED_SCENARIO = {
    "replicates": 1,
    "days": 1,
    "arms": {"control": {"cloud": "default"}},
    "users": {"count": 20_000, "hourly_traffic": [1] * 24},
}


def test_probed_latencies_match_those_of_simulated_sessions(tmp_path):
    changes = {
        "behaviour": SINGLE_PAGE_BEHAVIOUR,
        "users.daily_active": 29_000_000,
        "serving.retries": 0,
    }
    run = cygnet.run(UNTRAINED_SCENARIO, changes, out=tmp_path, workers=1)
    serving = run.report.arms["control"].true_service
    service_time_ms = 0.5 + 66 * 0.1741
    assert 0.75 < serving.utilisation < 0.9
    assert serving.utilisation == pytest.approx(serving.requests_per_s * service_time_ms / 8000)
    expected_ms = run.sessions["wait_ms"].quantile([0.5, 0.95, 0.99]).tolist()
    assert [serving.p50_ms, serving.p95_ms, serving.p99_ms] == pytest.approx(expected_ms, rel=0.04)
    assert serving.bytes_per_session == pytest.approx(24 * 600 * (1 - serving.timeout_rate))
    assert serving.gpu_cost_per_1000_sessions == pytest.approx(2.5 * service_time_ms / 3600)


def test_point_that_overloads_the_fleet_is_not_recommended(small_run, tmp_path, capsys):
    options = {"policies": ["random"], "out": tmp_path, "workers": 1}
    changes = {"fleet.gpus": 2, "days": 1}
    sweep = cygnet.sweep(small_run.scenario, changes, epsilons=[0, 1], **options)
    no_refresh, full_refresh = sweep.report.points
    assert no_refresh.gain.value == 0
    assert no_refresh.within_limits
    assert full_refresh.service.is_overloaded
    assert not full_refresh.within_limits
    assert full_refresh.gain.sign == -1
    assert (sweep.recommended.policy, sweep.recommended.epsilon) == ("device", 0)
    assert [caveat.code for caveat in sweep.recommended.caveats] == [RunNotice.SINGLE_REPLICATE]
    sweep.print()
    assert "service times are defaults" in capsys.readouterr().out

    def simulate_full_refresh(gpu_count):
        resized = cygnet.sweep(sweep.scenario, {"fleet.gpus": gpu_count}, epsilons=[1], **options)
        return resized.report.points[0]

    gpus_needed = simulate_full_refresh(20).gpus_needed
    # On an overloaded fleet, the estimate comes from the few sessions that were served.
    assert full_refresh.gpus_needed == pytest.approx(gpus_needed, abs=1)
    assert simulate_full_refresh(gpus_needed).within_limits
    assert not simulate_full_refresh(gpus_needed - 1).within_limits


@pytest.mark.parametrize(("gpus_lost", "limit_ms"), [(6, None), (5, 160)])
def test_paced_backs_off_during_a_gpu_outage_and_recovers(gpus_lost, limit_ms, paced_run, tmp_path):
    changes = {
        "arms": {"paced": {"policy": "paced", "epsilon": 0.5}},
        "incidents": [{"start_hour": 11, "hours": 2, "gpus_lost": gpus_lost}],
        "fleet.max_p99_ms": limit_ms,
        "days": 1,
        "users.count": 10_000,
    }
    run = cygnet.replay(paced_run, changes, out=tmp_path, workers=1)
    hours = run.hours.query("view == 'truth'").set_index("hour").loc[11:13]
    sessions_per_s = TrafficDemand(run.scenario).get_sessions_per_s(3600.0 * hours.index.values)
    modelled_requests_per_session = hours["requests_per_s"] / sessions_per_s
    requests_per_session = 1 + hours["refreshes"] / hours["sessions"]
    assert modelled_requests_per_session.tolist() == pytest.approx(
        requests_per_session.tolist(), rel=0.2
    )
    assert requests_per_session[11] < 1.5 < requests_per_session[13]
    assert run.report.warnings == []


def test_timeout_at_the_p99_limit_does_not_satisfy_it(tmp_path):
    changes = {
        "users.count": 200,
        "fleet.max_p99_ms": 60,
        "serving.timeout_ms": 60,
        "incidents": [{"start_day": 5, "hours": 1, "gpus_lost": 1}],
    }
    report = cygnet.run(UNTRAINED_SCENARIO, changes, out=tmp_path, workers=1).report
    assert not report.arms["control"].true_service.meets_p99_limit
    assert [notice.code for notice in report.notices] == [
        RunNotice.STARTS_AFTER_EXPERIMENT,
        RunNotice.P99_LIMIT_EXCEEDED,
        RunNotice.HIGH_TIMEOUT_RATE,
    ]


def test_sweep_point_equals_the_same_arm_in_a_run(paced_run, tmp_path):
    sweep = cygnet.sweep(paced_run.scenario, epsilons=["10%"], out=tmp_path, workers=1)
    (point,) = json.loads(sweep.to_json())["points"]
    totals = paced_run.sessions.query("view == 'truth'").groupby("arm").sum(numeric_only=True)
    expected_gain = totals["expected_clicks"]["paced"] / totals["expected_clicks"]["phone"] - 1
    assert (point["policy"], point["epsilon"]) == ("paced", 0.1)
    assert point["gain"]["value"] == pytest.approx(expected_gain) == sweep.points["gain"][0]
    assert point["refresh_rate"] == totals["refreshes"]["paced"] / totals["decisions"]["paced"]


@pytest.mark.parametrize(
    ("arguments", "parameter", "message"),
    [
        ({"epsilons": ["1.5"]}, "epsilons", "from 0 to 1.* got '1.5'"),
        ({"epsilons": 0.1}, "epsilons", "expected a list"),
        ({"epsilons": []}, None, "from 1 to 49 points"),
        ({"policies": ["pacd"]}, "policies", "Did you mean 'paced'"),
        ({"vary": {"days": [1]}, "epsilons": [0.1]}, "vary", "cannot be combined"),
        ({"max_p99_ms": -1}, None, "max_p99_ms"),
    ],
)
def test_invalid_sweep_argument_is_rejected(arguments, parameter, message, tmp_path):
    with pytest.raises(cygnet.InputError, match=message) as exception_info:
        cygnet.sweep("launch", out=tmp_path, **arguments)
    assert exception_info.value.parameter == parameter


def test_fp32_and_int8_models_give_different_but_close_results(small_run, tmp_path):
    arms = {"int8": {"policy": "device"}, "fp32": {"policy": "device", "precision": "fp32"}}
    run = cygnet.replay(small_run, {"arms": arms}, out=tmp_path, workers=1)
    assert 0 < abs(run.report.arms["fp32"].true_lift.value) < 0.005


SLOW_NETWORK_SETTINGS = {
    "incidents": [{"start_hour": 3, "hours": 1, "network_slowdown": 5}],
    "days": 2,
    "fleet.max_p99_ms": 150,
    "users.count": 100,
}


def test_p99_limit_applies_to_the_worst_hour_that_has_traffic(tmp_path):
    def run_with_traffic(hourly_traffic):
        changes = SLOW_NETWORK_SETTINGS | {"users.hourly_traffic": hourly_traffic}
        return cygnet.run(UNTRAINED_SCENARIO, changes, out=tmp_path, workers=1)

    run = run_with_traffic([1] * 23 + [9])
    serving = run.report.arms["control"].true_service
    assert (serving.worst_hour, serving.busiest_hour % 24) == (3, 23)
    assert serving.p99_ms == run.hours["p99_ms"].max() > 400
    assert "at 03:00 on day 1" in run.report.warnings[0]

    single_hour_run = run_with_traffic([0] * 23 + [1])
    assert single_hour_run.report.arms["control"].true_service.worst_hour % 24 == 23


def test_no_fleet_size_compensates_for_a_slow_network(small_run, tmp_path):
    sweep = cygnet.sweep(
        small_run.scenario, SLOW_NETWORK_SETTINGS, epsilons=[0.1], policies=["random"], out=tmp_path
    )
    assert sweep.report.baseline.gpus_needed is None
    assert sweep.points["gpus_needed"][0] is None
    assert sweep.recommended.reason_code == RecommendationReason.LIMIT_UNREACHABLE
