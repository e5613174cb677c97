"""`analyze` on well-formed logs, checked against tea-tasting where possible."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tea_tasting

import cygnet
from cygnet.analysis.notices import create_notice
from cygnet.analysis.notices.logs import LogNotice
from cygnet.analysis.notices.runs import RunNotice
from cygnet.stats.missing_reasons import MissingReason

OPEN_BANDIT = Path(__file__).parents[4] / "shared" / "data" / "open-bandit" / "men.csv"


@pytest.fixture(scope="module")
def full_log():
    """Six days, of which the last three are a test in which `b` lifts CTR by a third."""
    rng = np.random.default_rng(0)
    row_count = 60_000
    users = rng.integers(1_500, size=row_count)
    days = rng.integers(6, size=row_count)
    arms = np.where(days < 3, "", np.where(users % 2, "b", "a"))
    click_rates = rng.beta(2, 10, 1_500)[users] * np.where(arms == "b", 4 / 3, 1)
    return pd.DataFrame(
        {
            "user": users,
            "arm": arms,
            "scene": rng.choice(list("uvwxyz"), row_count),
            "item": rng.zipf(2, row_count) % 9,
            "time": pd.Timestamp("2027-03-01") + pd.to_timedelta(days + rng.random(row_count), "D"),
            "click": (rng.random(row_count) < click_rates).astype(int),
            "country": np.where(users % 3, "NA", "SE"),
        }
    )


@pytest.fixture(scope="module")
def log(full_log):
    """The rows of the test, without its pre-period."""
    return full_log[full_log.arm != ""]


@pytest.fixture
def analyze_log(tmp_path):
    """Return a function that analyzes a log, checks that the run is stored intact, and opens it."""

    def analyze_and_reopen(table, **options):
        run = cygnet.analyze(table, "a", out=tmp_path, **options)
        json.loads(run.to_json(), parse_constant=pytest.fail)
        run.print()
        stored_run = cygnet.open_run(run.path)
        assert stored_run.against("a").report == run.report
        return stored_run

    return analyze_and_reopen


def sum_clicks(rows, keys=("user", "arm")):
    return rows.groupby(list(keys)).click.agg(clicks="sum", impressions="size").reset_index()


def assert_matches_reference(lift, reference):
    expected = (reference.rel_effect_size, reference.rel_effect_size_ci_upper)
    assert (lift.value, lift.high) == pytest.approx(expected)


@pytest.mark.skipif(not OPEN_BANDIT.exists(), reason="the Open Bandit sample is not available")
def test_open_bandit_experiment_has_its_known_lift(tmp_path):
    report = cygnet.analyze(OPEN_BANDIT, "random", columns={"arm": "policy"}, out=tmp_path).report
    lift = report.arms["bts"].lift
    anytime_lift = report.arms["bts"].anytime_lift
    assert (lift.value, lift.low, lift.high, lift.p) == pytest.approx(
        (0.5, 0.0339, 1.1761, 0.0315), abs=5e-5
    )
    assert np.log((1 + anytime_lift.high) / 1.5) / lift.error == pytest.approx(3.127, abs=5e-4)
    assert report.notices[0] == create_notice(LogNotice.NO_USER_COLUMN, unit="row")


def test_overall_scene_and_segment_lifts_match_tea_tasting(log, analyze_log):
    run = analyze_log(log, segments=["country"])
    metric = tea_tasting.RatioOfMeans("clicks", "impressions")
    for lift, rows in (
        (run.report.arms["b"].lift, log),
        (run.report.scenes[-1].lift, log[log.scene == "z"]),
        (run.breakdown("ctr", "country").arms["b"][0].lift, log[log.country == "NA"]),
    ):
        assert_matches_reference(lift, metric.analyze(sum_clicks(rows), "a", "b", "arm"))
    assert run.report.arms["b"].verdict.outcome == "better"
    assert run.report.warnings == []
    item_counts = log.query("arm == 'b' and scene == 'z'").item.value_counts().to_numpy()
    gini = np.abs(item_counts[:, None] - item_counts).sum() / (2 * 9 * item_counts.sum())
    assert run.report.scenes[-1].exposure_gini == pytest.approx(gini)


def test_cuped_uses_the_rows_before_the_start(full_log, log, analyze_log):
    pre_period = sum_clicks(full_log[full_log.arm == ""], ["user"])
    users = sum_clicks(log).merge(pre_period, "left", "user", suffixes=("", "_before")).fillna(0)
    metric = tea_tasting.RatioOfMeans(
        "clicks", "impressions", "clicks_before", "impressions_before"
    )
    arm = analyze_log(full_log, start="2027-03-04").report.arms["b"]
    assert_matches_reference(arm.cuped_lift, metric.analyze(users, "a", "b", "arm"))
    arm = analyze_log(log, start="2027-03-04").report.arms["b"]
    assert arm.cuped_lift.reason_code == MissingReason.NO_PRE_PERIOD


def test_summed_and_shuffled_rows_give_the_same_report(log, analyze_log):
    impressions = log.drop(columns=["time", "item", "country"])
    sums = sum_clicks(impressions, ["arm", "user", "scene"]).sample(frac=1, random_state=0)
    assert analyze_log(sums).report == analyze_log(impressions).report


def test_sessions_and_orders_are_counted(log, analyze_log):
    rows = log.assign(session=log.time.dt.day, order=log.click * (log.item == 1))
    arm = analyze_log(rows).report.arms["b"]
    arm_rows = rows[rows.arm == "b"]
    assert arm.sessions == arm_rows.groupby(["user", "session"]).ngroups
    assert arm.orders == arm_rows.order.sum()


def test_users_in_two_arms_are_excluded_and_counted(log, analyze_log):
    swapped_rows = log[log.user < 7].assign(arm=lambda rows: rows.arm.map({"a": "b", "b": "a"}))
    report = analyze_log(pd.concat([log, swapped_rows], ignore_index=True)).report
    assert report.notices == [create_notice(LogNotice.MULTI_ARM_USERS, count=7)]
    assert report.warnings == ["Excluded 7 users found in more than one arm."]
    expected_lift = analyze_log(log[log.user >= 7]).report.arms["b"].lift
    assert report.arms["b"].lift.low == pytest.approx(expected_lift.low)


def test_sample_ratio_mismatch_withholds_the_verdict(log, analyze_log):
    unequal_log = log[(log.arm == "a") | (log.user < 750)]
    report = analyze_log(unequal_log, shares={"a": "50%", "b": 0.5}).report
    assert report.notices[0].code == RunNotice.ARM_SIZES
    assert report.notices[0].values["has_declared_shares"]
    assert report.arms["b"].verdict.outcome == "withheld"
    assert analyze_log(unequal_log, shares={"a": 0.2, "b": 0.1}).report.warnings == []
    verdict = analyze_log(unequal_log).report.arms["b"].verdict
    assert (verdict.outcome, verdict.reason_code) == ("withheld", RunNotice.UNEQUAL_ARMS)
    assert "--shares" in verdict.text


def test_equal_users_with_unequal_impressions_keep_their_verdict(analyze_log):
    users = np.append(np.arange(2_000), np.arange(1_000, 2_000))
    clicks = np.random.default_rng(0).random(len(users)) < 0.3
    rows = pd.DataFrame({"user": users, "arm": np.where(users < 1_000, "a", "b"), "click": clicks})
    assert analyze_log(rows).report.arms["b"].verdict.outcome == "better"


def test_empty_arm_and_single_user_arm_have_no_lift(log, analyze_log):
    rows = log.assign(arm=log.arm.where(log.user != 5, "c"))
    report = analyze_log(rows, shares=dict.fromkeys("abcd", 0.25)).report
    single_user_arm = report.arms["c"]
    assert (single_user_arm.users, single_user_arm.lift.value) == (1, None)
    assert single_user_arm.lift.reason_code == MissingReason.TOO_FEW_UNITS
    empty_arm = report.arms["d"]
    assert (empty_arm.users, empty_arm.ctr) == (0, None)
    assert empty_arm.lift.reason_code == MissingReason.EMPTY_TREATMENT
    assert report.sample_ratio_p < 1e-9


def test_scene_without_clicks_or_in_one_arm_has_no_lift(log, analyze_log):
    rows = log.assign(click=log.click * (log.scene != "u")).query("scene != 'v' or arm == 'a'")
    scenes = analyze_log(rows).scenes.query("arm == 'b'").set_index("scene")
    assert scenes.lift_reason_code[:2].tolist() == [
        MissingReason.NO_EVENTS_IN_CONTROL,
        MissingReason.EMPTY_TREATMENT,
    ]
    assert scenes.ctr["u"] == 0
    assert np.isnan([scenes.ctr["v"], scenes.exposure_gini["v"]]).all()
    assert scenes.lift_q[2:].max() < 0.05


@pytest.mark.parametrize(
    "transform_log",
    [
        lambda rows: rows[:1].assign(arm="a"),
        lambda rows: rows.assign(click=0),
        lambda rows: rows.assign(click=1),
        lambda rows: rows.assign(user=1),
        lambda rows: rows[["arm", "click"]].assign(click=0),
    ],
)
def test_degenerate_log_gives_a_reason_for_each_missing_lift(transform_log, log, analyze_log):
    for arm in analyze_log(transform_log(log)).report.arms.values():
        assert arm.lift.value is None
        assert arm.lift.reason


def test_one_total_row_per_arm_is_read_as_impressions(log, analyze_log):
    report = analyze_log(sum_clicks(log, ["arm"])).report
    assert report.arms["b"].lift == analyze_log(log[["arm", "click"]]).report.arms["b"].lift
    assert report.notices[0] == create_notice(LogNotice.NO_USER_COLUMN, unit="impression")


def test_totals_without_dates_are_read_as_impressions(log, analyze_log):
    report = analyze_log(sum_clicks(log, ["arm", "scene", "item"])).report
    assert report.arms["b"].lift == analyze_log(log[["arm", "click"]]).report.arms["b"].lift


def test_user_totals_without_ids_are_read_as_rows(log, analyze_log):
    lift = analyze_log(sum_clicks(log).drop(columns="user")).report.arms["b"].lift
    assert lift.low == pytest.approx(analyze_log(log).report.arms["b"].lift.low)


def test_real_experiment_cannot_be_replayed(log, analyze_log):
    with pytest.raises(cygnet.InputError, match="needs a simulation"):
        cygnet.replay(analyze_log(log))


def test_names_that_differ_only_in_case_are_reported(log, analyze_log):
    report = analyze_log(log.assign(scene=log.scene.replace("v", "U"))).report
    expected_notice = create_notice(LogNotice.SIMILAR_NAMES, column="scene", names=["U", "u"])
    assert report.notices == [expected_notice]


def test_pre_period_label_is_not_an_arm_and_a_segment_keeps_built_in_slices(full_log, analyze_log):
    rows = full_log.assign(arm=full_log.arm.replace("", "none"), day=full_log.country)
    run = analyze_log(rows, start="2027-03-04", segments=["day"])
    assert list(run.report.arms) == ["a", "b"]
    assert run.trial.list_groups("day") == ["1", "2", "3"]
    assert run.trial.list_groups("user's day") == ["NA", "SE"]


def test_total_row_is_dropped_only_if_it_sums_the_other_rows(tmp_path):
    rows = pd.DataFrame(
        {"arm": ["old", "new", "Total"], "impressions": [900, 100, 1000], "clicks": [9, 5, 14]}
    )
    run = cygnet.analyze(rows, "old", out=tmp_path)
    assert run.arms["impressions"].to_dict() == {"old": 900, "new": 100}
    run = cygnet.analyze(rows.assign(clicks=[9, 5, 15]), "old", out=tmp_path)
    assert "Total" in run.report.arms


def test_log_at_the_excel_row_limit_is_reported(tmp_path):
    path = tmp_path / "truncated.csv"
    path.write_text("arm,click\n" + "a,0\nb,1\na,1\n" * (1_048_575 // 3))
    report = cygnet.analyze(path, "a", out=tmp_path).report
    assert create_notice(LogNotice.EXCEL_ROW_LIMIT) in report.notices


@pytest.mark.parametrize("control", ["contrôle", "contro\u0302le"])
def test_arm_name_matches_in_any_unicode_normalization(control, tmp_path):
    rows = pd.DataFrame({"arm": ["contrôle", "contro\u0302le", "b"], "click": [0, 1, 1]})
    run = cygnet.analyze(rows, control, shares={control: 0.5, "b": 0.5}, out=tmp_path)
    assert run.arms["impressions"].to_dict() == {"contrôle": 2, "b": 1}
