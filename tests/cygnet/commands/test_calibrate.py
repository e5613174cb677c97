"""`calibrate` with assumed user preferences, on the log of a scenario whose settings are known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cygnet
from cygnet.analysis.notices.runs import RunNotice
from cygnet.analysis.reports.calibration import Assumption
from cygnet.analysis.reports.sensitivity import SensitivityReason
from cygnet.results.calibration import CalibrationResult
from scenarios.loader import load_scenario
from sim.scenes import generate_calendar
from sim.world import World

KUAIRAND_LOG = Path(__file__).parents[4] / "shared" / "data" / "kuairand" / "log.parquet"
SOURCE_SCENARIO = {
    "seed": 3,
    "replicates": 1,
    "days": 6,
    "users": {"count": 4000, "activity_spread": 0.6},
    "scenes": {"per_day": 2},
    "behaviour": {"position_decay": 0.2, "leave_after_click": 0.2, "leave_after_no_click": 0.36},
    "engine": {"window_minutes": 480},
    "arms": {"a": {"cloud": "default"}, "b": {"cloud": "default"}},
}
# Both are evergreen scenes. The calendar ends the first, and copies the second.
ENDED_SCENE, TEMPLATE_SCENE = generate_calendar(load_scenario(SOURCE_SCENARIO)).name[:2]
# Unless they are quoted, YAML reads the new scenes' names as a boolean and an integer.
CALENDAR = pd.DataFrame(
    {
        "Scene": ["no", "2027", ENDED_SCENE],
        "Start": ["2027-03-01", "2027-03-02", "2027-03-02"],
        "End": ["2027-03-02", "2027-03-02", "2027-03-03"],
        "Traffic": [None, 2.5, None],
        "Like": [TEMPLATE_SCENE, None, None],
    }
)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("calibration")


@pytest.fixture(scope="module")
def source_run(directory):
    """Return a run of `SOURCE_SCENARIO`, which writes its log to log.parquet."""
    return cygnet.run(SOURCE_SCENARIO, log=directory / "log.parquet", out=directory)


@pytest.fixture(scope="module")
def calibration(source_run, directory):
    calendar_path = directory / "calendar.xlsx"
    CALENDAR.to_excel(calendar_path, index=False)
    return cygnet.calibrate(
        directory / "log.parquet", directory / "my.yaml", calendar=calendar_path, tastes="assumed"
    )


def test_analyze_reproduces_the_lifts_of_the_run_that_wrote_the_log(source_run, directory):
    analyzed_run = cygnet.analyze(directory / "log.parquet", "a", out=directory)
    for metric in ("ctr", "order_rate"):
        expected = source_run.report.arms["b"].metrics[metric].lift
        actual = analyzed_run.report.arms["b"].metrics[metric].lift
        assert (actual.value, actual.low) == pytest.approx((expected.value, expected.low), abs=1e-5)
    scenes = source_run.scenes.merge(analyzed_run.scenes, on=["scene", "arm"])
    scenes = scenes.dropna(subset="lift_x")
    assert scenes.lift_y.tolist() == pytest.approx(scenes.lift_x.tolist())
    with pytest.raises(cygnet.InputError, match="already exists"):
        cygnet.run(SOURCE_SCENARIO, log=directory / "log.parquet", out=directory)


def test_user_and_behaviour_settings_are_recovered(calibration):
    scenario = load_scenario(calibration.path)
    assert scenario.users.sessions_per_day == pytest.approx(0.65, rel=0.12)
    assert scenario.users.activity_spread == pytest.approx(0.6, abs=0.08)
    assert scenario.behaviour.position_decay == pytest.approx(0.2, abs=0.03)
    assert scenario.behaviour.leave_after_no_click == pytest.approx(0.36, abs=0.02)
    assert scenario.serving.page_size == 6
    assert calibration.measures["hourly_traffic"].close is True
    assert calibration.measures["impressions_per_user"].close is True


def test_scene_traffic_dates_and_ctr_are_recovered(source_run, calibration):
    calendar = load_scenario(calibration.path).scenes.calendar
    fitted_scenes = pd.DataFrame(scene.model_dump() for scene in calendar)
    scenes = source_run.calendar.merge(
        fitted_scenes, left_on="scene", right_on="name", suffixes=("", "_fitted")
    )
    session_counts = source_run.sessions.query("view == 'split'").scene.value_counts()
    scenes = scenes[session_counts[scenes.scene].to_numpy() > 100]
    assert len(scenes) >= 6
    assert np.log(scenes.traffic_fitted / scenes.traffic).std() < 0.12
    for true_column, fitted_column in (("online_day", "start_day"), ("offline_day", "end_day")):
        assert (scenes[fitted_column] + 6).clip(0, 6).tolist() == pytest.approx(
            scenes[true_column].clip(0, 6).tolist(), abs=0.4
        )
    true_ctr = {row.group: row.true_value for row in source_run.breakdown("ctr", "scene").arms["a"]}
    log_errors = np.log([row.simulated_ctr / true_ctr[row.scene] for row in calibration.scenes])
    assert np.median(np.abs(log_errors)) < 0.06


def test_report_lists_the_assumptions(calibration, capsys):
    assert Assumption.FATIGUE_LOYALTY_AND_ABANDONMENT in calibration.assumptions
    calibration.print()
    assert "abandon a slow page" in capsys.readouterr().out


def test_result_round_trips_through_json(calibration):
    assert CalibrationResult.model_validate(calibration.model_dump(mode="json")) == calibration


def test_scenario_follows_the_calendar_and_like_copies_a_theme(calibration):
    scenario = load_scenario(calibration.path)
    scene_by_name = {scene.name: scene for scene in scenario.scenes.calendar}
    template = scene_by_name[TEMPLATE_SCENE]
    copied_scene, new_scene = scenario.scenes.calendar[-2:]
    assert str(scenario.start_date) == "2027-03-01"
    assert (scenario.days, scenario.control) == (3, "logged")
    assert (copied_scene.name, copied_scene.start_day, copied_scene.end_day) == ("no", 0, 2)
    assert (copied_scene.traffic, copied_scene.bias) == (template.traffic, template.bias)
    assert (new_scene.traffic, calibration.theme_assumed) == (2.5, ["2027"])
    assert (scene_by_name[ENDED_SCENE].end_day, template.end_day) == (3, 10_000)
    campaigns = [scene for scene in scenario.scenes.calendar if scene.start_day > -6]
    assert [scene.name for scene in campaigns if scene.end_day > 30] == []
    world = World.build(scenario)
    weights = dict(zip(world.calendar.name, world.scenes.attribute_weights.tolist(), strict=True))
    assert weights["no"] == weights[TEMPLATE_SCENE] != weights["2027"]


def simulate_scene_ctrs(calibration, changes):
    """Return the CTR of each scene with over 200 users, under the popularity ranker."""
    base_changes = {
        "arms": {"a": {"cloud": "default"}},
        "check_relatedness": [],
        "replicates": 1,
        "cuped_days": 0,
        "engine.window_minutes": 480,
    }
    run = cygnet.run(calibration.path, base_changes | changes, out=calibration.path.parent)
    table = run.breakdown("ctr", "scene").table
    return table.query("users > 200").set_index("group").true_value


def test_scene_ctr_carries_over_to_other_seeds(calibration):
    # Few scenes are online in the calibrated test, so put all that have a bias online together.
    scenes = [
        scene.model_dump(exclude_unset=True)
        | {"start_day": -10_000, "end_day": 10_000, "traffic": 1}
        for scene in load_scenario(calibration.path).scenes.calendar
        if scene.bias is not None
    ]
    changes = {"scenes.calendar": scenes, "users.count": 30_000, "days": 1}
    fitted_ctr = simulate_scene_ctrs(calibration, changes)
    assert len(fitted_ctr) == len(scenes) >= 15
    error_stds = []
    for seed in (8, 9, 10):
        reseeded_changes = changes | {"seed": seed, "scenes.relatedness": 0.2}
        reseeded_ctr = simulate_scene_ctrs(calibration, reseeded_changes)
        error_stds.append(np.log(reseeded_ctr / fitted_ctr).std())
    # If the scenes' biases ignored the new items and themes, the error would be about 0.38.
    assert np.mean(error_stds) < 0.13
    assert np.log(fitted_ctr).std() > 0.4


def test_copied_scene_has_the_ctr_of_its_template(calibration):
    ctr = simulate_scene_ctrs(calibration, {})
    assert ctr["no"] == pytest.approx(ctr[TEMPLATE_SCENE], rel=0.12)


def test_log_without_times_gets_the_default_daily_cycle(source_run, directory):
    log = pd.read_parquet(directory / "log.parquet").query("user < 600").drop(columns="session")
    result = cygnet.calibrate(log.assign(time=log.time.dt.date), tastes="assumed", workers=1)
    assert "hourly_traffic" not in result.measures
    assert Assumption.DAILY_CYCLE in result.assumptions
    assert np.corrcoef(result.hourly["log"], source_run.scenario.users.hourly_traffic)[0, 1] > 0.9


def test_run_reports_assumed_preferences_and_checks_robustness(calibration, directory):
    changes = {
        "arms.swan.cloud": "oracle",
        "users.count": 1000,
        "replicates": 1,
        "engine.window_minutes": 480,
    }
    arm = cygnet.run(calibration.path, changes, out=directory).report.arms["swan"]
    for verdict in (arm.verdict, arm.true_verdict):
        assert RunNotice.ASSUMED_PREFERENCES in [caveat.code for caveat in verdict.caveats]
    robustness = arm.robustness
    assert (robustness.holds, list(robustness.lifts)) == (True, ["0.2", "0.8", "1.0"])
    assert robustness.reason_values["users_needed"] > 0


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        ({"logged_by": "swann"}, "logged_by"),
        ({"tastes": "guessed"}, "tastes"),
        ({"tastes": "assumed", "item_columns": ["price"]}, "tastes"),
        ({"holdout_days": 6}, "holdout_days"),
        ({"tastes": "assumed", "calendar": CALENDAR.assign(Items="17")}, "calendar"),
    ],
)
def test_invalid_argument_is_named(arguments, parameter, source_run, directory):
    with pytest.raises(cygnet.InputError) as exception_info:
        cygnet.calibrate(directory / "log.parquet", workers=1, **arguments)
    assert exception_info.value.parameter == parameter


def test_sweep_varies_a_behaviour_setting(capsys):
    changes = {"days": 1, "users.count": 800, "arms.b.cloud": "oracle"}
    vary = {"behaviour.scene_taste": [0, 1.5]}
    result = cygnet.sweep(SOURCE_SCENARIO, changes, vary=vary, workers=1)
    lift_at_zero, lift_at_high = (point.ctr_lift for point in result.points)
    assert 0 < lift_at_zero.low < lift_at_zero.high < lift_at_high.low
    result.print()
    assert "The sign holds across behaviour.scene_taste" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("vary", "expected_code"),
    [
        ({"scenes.median_days": [1, 9]}, SensitivityReason.NO_EFFECT),
        ({"behaviour.intent": [1]}, SensitivityReason.SINGLE_VALUE),
    ],
)
def test_sweep_without_variation_is_reported(vary, expected_code):
    changes = {"days": 1, "users.count": 300, "arms.b.cloud": "oracle", "scenes.per_day": 0}
    result = cygnet.sweep(SOURCE_SCENARIO, changes, vary=vary, workers=1)
    assert result.conclusion_codes == {"b": expected_code}
    assert "holds" not in result.conclusions["b"]


@pytest.mark.slow
@pytest.mark.skipif(not KUAIRAND_LOG.exists(), reason="the KuaiRand sample is not available")
def test_kuairand_held_out_days_are_predicted():
    columns = {"item": "video_id", "time": "time_ms", "scene": "tab_tag"}
    result = cygnet.calibrate(KUAIRAND_LOG, columns=columns, timezone="Asia/Shanghai")
    assert (result.fitted_days, result.held_out_days) == (10, 4)
    assert result.table.close.all()
