"""End-to-end tests of `cygnet.run`: its results, its caches and its stored files."""

import json
import subprocess
import sys

import pandas as pd
import pytest

import cygnet
from scenarios.loader import load_scenario

UNTRAINED_SCENARIO = {
    "replicates": 1,
    "days": 2,
    "users": {"count": 1000},
    "arms": {name: {"cloud": name} for name in ("random", "default", "oracle")},
}


def replay_and_list_stages(original_run, changes, **options):
    """Replay `original_run`, and return the new run and the names of the stages that started."""
    stages = []

    def record_stage(stage, completed_count, total_count):
        if completed_count == 0:
            stages.append(stage)

    run = cygnet.replay(original_run, changes, progress=record_stage, **options)
    return run, stages


def test_aa_test_has_a_true_lift_of_exactly_zero(small_run, tmp_path):
    changes = {
        "training": small_run.scenario.training.model_dump(),
        "users.count": 1000,
        "replicates": 1,
    }
    run = cygnet.run("aa", changes, out=tmp_path)
    arm = run.report.arms["b"]
    for lift in (arm.true_lift, arm.true_clicks_lift):
        assert (lift.value, lift.low, lift.high) == (0, 0, 0)
    assert set(run.scenes["true_lift"].dropna()) == {0}
    assert arm.true_gini.value is arm.true_gini.raw is arm.gini.value is None
    assert arm.lift.value != 0


@pytest.mark.parametrize(
    ("changes", "expected_stages"),
    [
        ({"days": 1, "users.count": 300, "arms.ple.share": 0.5, "fleet.gpus": 9}, []),
        (
            {"arms.meta.epsilon": 0.3, "days": 1},
            ["Training the meta controller for swan at ε = 0.3"],
        ),
    ],
)
def test_change_retrains_only_the_affected_models(changes, expected_stages, small_run, tmp_path):
    _, stages = replay_and_list_stages(small_run, changes, out=tmp_path, workers=2)
    assert [stage for stage in stages if stage.startswith("Training")] == expected_stages


def test_report_totals_match_the_sessions(small_run):
    arms = small_run.arms
    sessions = small_run.sessions
    assert arms["users"].sum() == 800
    scene_totals = small_run.scenes.groupby("arm")[["impressions", "clicks"]].sum()
    assert scene_totals.to_dict() == arms[["impressions", "clicks"]].to_dict()
    assert arms.loc["swan", "lift"] == pytest.approx(arms["ctr"]["swan"] / arms["ctr"]["ple"] - 1)
    assert sessions[sessions["view"] == "split"].groupby("user")["arm"].nunique().max() == 1

    rollout_totals = sessions[sessions["view"] == "truth"].groupby("arm").sum(numeric_only=True)
    true_ctr = rollout_totals["expected_clicks"] / rollout_totals["impressions"]
    assert arms.loc["meta", "true_lift"] == pytest.approx(true_ctr["meta"] / true_ctr["ple"] - 1)
    assert rollout_totals.loc["meta", "refreshes"] <= 0.1 * rollout_totals.loc["meta", "decisions"]
    assert arms.loc["meta", "refreshes"] <= 0.1 * arms.loc["meta", "decisions"]


def test_meta_policy_uses_most_of_its_budget_and_never_exceeds_it(small_run, tmp_path):
    # With the 3,000 randomized users of `small_run`, `meta` may learn never to re-fresh.
    changes = {
        "arms": {"meta": {"policy": "meta", "epsilon": 0.1}},
        "training.randomized_users": 12_000,
        "users.count": 2_000,
    }
    run = cygnet.replay(small_run, changes, out=tmp_path, workers=1)
    rollout_totals = run.sessions.query("view == 'truth'")[["refreshes", "decisions"]].sum()
    split_test_totals = run.arms.loc["meta"]
    for totals in (rollout_totals, split_test_totals):
        assert 0.07 * totals["decisions"] < totals["refreshes"] <= 0.1 * totals["decisions"]


def test_better_rankers_have_higher_lifts_and_split_intervals_cover_them(tmp_path):
    arms = cygnet.run(UNTRAINED_SCENARIO, out=tmp_path, workers=1).report.arms
    default_lift = arms["default"].true_lift
    assert 0 < default_lift.low < default_lift.high < arms["oracle"].true_lift.low
    for arm in (arms["default"], arms["oracle"]):
        assert arm.lift.low < arm.true_lift.value < arm.lift.high


def test_shard_count_changes_neither_the_tables_nor_the_log(tmp_path):
    def simulate_tables(log_name, changes):
        log_path = tmp_path / log_name
        changes = changes | {"engine.window_minutes": 720}
        run = cygnet.run(UNTRAINED_SCENARIO, changes, log=log_path, out=tmp_path, workers=1)
        log = pd.read_parquet(log_path).sort_values(["user", "time", "position"])
        assert len(log) == run.arms["impressions"].sum()
        return run.arms, run.hours, log.reset_index(drop=True)

    one_shard_tables = simulate_tables("one.parquet", {})
    ten_shard_tables = simulate_tables("ten.parquet", {"engine.shard_users": 100})
    for expected, actual in zip(one_shard_tables, ten_shard_tables, strict=True):
        pd.testing.assert_frame_equal(expected, actual)


def test_concurrent_and_sequential_replicates_give_the_same_report(tmp_path):
    changes = {"users.count": 300, "engine.window_minutes": 720, "check_relatedness": [0.2, 0.5]}
    sequential_run, concurrent_run = (
        cygnet.run(UNTRAINED_SCENARIO, changes, replicates=3, out=tmp_path, workers=worker_count)
        for worker_count in (1, 2)
    )
    assert sequential_run.report == concurrent_run.report


def test_csv_log_escapes_formulas_and_round_trips(tmp_path):
    arms = {"=1+1": {"cloud": "random"}, "'=1+1": {"cloud": "default"}}
    log_path = tmp_path / "log.csv.gz"
    run = cygnet.run(UNTRAINED_SCENARIO, {"arms": arms}, log=log_path, out=tmp_path, workers=1)
    assert set(pd.read_csv(log_path)["arm"]) == {"'=1+1", "''=1+1"}
    analyzed_run = cygnet.analyze(log_path, "=1+1", out=tmp_path)
    assert analyzed_run.arms["clicks"].to_dict() == run.arms["clicks"].to_dict()


@pytest.mark.parametrize(
    "changes",
    [
        {"users.count": 1},
        {"scenes": {"evergreen": 0, "per_day": 0}},
        {"scenes": {"evergreen": 1, "per_day": 0, "pool_size": 1}},
        {"arms": {"alone": {"cloud": "default"}}},
    ],
)
def test_degenerate_scenarios_give_json_without_nan(changes, tmp_path):
    run = cygnet.run(UNTRAINED_SCENARIO, changes, out=tmp_path, workers=1)
    report = json.loads(run.to_json(), parse_constant=pytest.fail)
    for arm in report["arms"].values():
        assert (arm["lift"]["value"] is None) == (arm["lift"]["reason"] is not None)
    assert {"scene", "true_lift"} <= set(run.scenes)


def test_empty_warmup_is_rejected(tmp_path):
    with pytest.raises(cygnet.InputError, match="too few pages to train on"):
        cygnet.run("quick", {"scenes": {"evergreen": 0, "per_day": 0}}, out=tmp_path, workers=1)


def test_replay_with_cached_models_does_not_import_torch(small_run, tmp_path):
    script = (
        "import sys, cygnet; cygnet.replay(sys.argv[1], {'days': 1}, out=sys.argv[2], workers=1)"
        ".sessions; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, small_run.path, tmp_path]).returncode == 0


def test_run_gets_a_new_directory_in_the_store_and_reopens_unchanged(tmp_path):
    scenario = load_scenario(UNTRAINED_SCENARIO, {"name": "../春节 sale", "users.count": 50})
    first_run, second_run = (cygnet.run(scenario, out=tmp_path, workers=1) for _ in range(2))
    assert first_run.path != second_run.path
    assert first_run.path.parent == second_run.path.parent == tmp_path
    assert cygnet.open_run(first_run.path.name, tmp_path) == first_run


def test_updated_arm_equals_the_frozen_arm_until_the_first_update(small_run, tmp_path):
    arms = {"frozen": {"frozen": True}, "updated": {}}
    changes = {"arms": arms, "updates": {"every_minutes": 1440, "delay_minutes": 0}}
    run = cygnet.replay(small_run, changes, out=tmp_path)
    first_day, second_day = run.breakdown("ctr", "day").arms["updated"]
    assert abs(first_day.true_lift.value) < 1e-4
    assert second_day.true_lift.error > 1e-3
    assert run.report.changes.settings["updates.every_minutes"] == ("null", "1440.0")
