"""A run that reuses cached rollouts equals one that simulates everything."""

import shutil

import numpy as np
import pandas as pd
import pytest

import cygnet
from cygnet.pipeline.arms import ArmModels
from cygnet.pipeline.rollout_cache import ArmRollout, make_model_key
from cygnet.plugins import CustomRanker
from device.inference import TrainedDeviceModel
from scenarios.loader import load_scenario

TEST_STAGE = "Simulating the test"
PRE_PERIOD_STAGE = "Simulating the pre-period"
RANKING_STAGE = "Ranking each session's first page"
SCENARIO = {
    "days": 1,
    "cuped_days": 1,
    "replicates": 1,
    "users": {"count": 150},
    "arms": {
        "a": {"cloud": "default"},
        "b": {"cloud": "random"},
        "c": {"cloud": "oracle"},
    },
}


@pytest.fixture
def run_scenario(tmp_path, monkeypatch):
    """Return a function that returns a run, and the number of tasks in each of its stages."""

    def run_and_count_tasks(scenario, changes=None, use_cache=True, **options):
        monkeypatch.setenv("CYGNET_CACHE_ROLLOUTS", str(int(use_cache)))
        task_counts = {}

        def record_stage(stage, completed_count, total_count):
            task_counts[stage] = total_count

        run = cygnet.run(
            scenario, changes, out=tmp_path / "runs", workers=1, progress=record_stage, **options
        )
        return run, task_counts

    return run_and_count_tasks


def assert_equal_runs(actual, expected):
    assert actual.report == expected.report
    for table in ("sessions", "hours", "traces"):
        pd.testing.assert_frame_equal(getattr(actual, table), getattr(expected, table))
    for table in ("users", "exposure", "latencies"):
        pd.testing.assert_frame_equal(getattr(actual.trial, table), getattr(expected.trial, table))


@pytest.mark.parametrize(
    ("changes", "expected_rollout_count", "simulates_pre_period"),
    [
        ({"order_value": 3, "name": "other", "arms.b.label": "B"}, 0, False),
        ({"fleet.price_per_gpu_hour": 9}, 0, True),
        ({"cuped_days": 2}, 0, True),
        ({"arms.a.share": 0.8}, 1, False),  # Only the split test.
        ({"arms.b.serving": {"timeout_ms": 60}}, 2, False),  # The split test, and b.
        ({"arms": {"x": {"cloud": "oracle"}, "y": {"cloud": "default"}}}, 1, False),
        ({"fleet.gpus": 1}, 4, True),
        ({"behaviour.intent": 0}, 4, True),
        ({"seed": 8}, 4, True),
    ],
    ids=str,
)
def test_only_changed_rollouts_are_simulated(
    changes, expected_rollout_count, simulates_pre_period, run_scenario
):
    run_scenario(SCENARIO)
    run, task_counts = run_scenario(SCENARIO, changes)
    assert task_counts.get(TEST_STAGE, 0) == expected_rollout_count
    assert (PRE_PERIOD_STAGE in task_counts) == simulates_pre_period
    assert_equal_runs(run, run_scenario(SCENARIO, changes, use_cache=False)[0])


def test_trained_arms_reuse_rollouts_and_initial_rankings(small_scenario, run_scenario):
    scenario = load_scenario(small_scenario, {"users.count": 301})
    assert RANKING_STAGE in run_scenario(scenario)[1]
    changes = {"arms.meta.policy": "random"}
    run, task_counts = run_scenario(scenario, changes)
    assert task_counts[TEST_STAGE] == 2
    assert RANKING_STAGE not in task_counts
    assert_equal_runs(run, run_scenario(scenario, changes, use_cache=False)[0])


def test_changed_plugin_with_the_same_name_is_simulated_again(run_scenario):
    class SignedPopularityRanker(CustomRanker):
        def __init__(self, sign):
            self.sign = sign

        def fit(self, catalog, log):
            self.popularity = catalog.popularity

        def score(self, request):
            return self.sign * self.popularity[request.candidates]

    changes = {"arms.b.cloud": "plugin:mine", "training": {"warmup_days": 1, "warmup_users": 200}}
    lifts = []
    for sign in (1, -1):
        plugins = {"mine": SignedPopularityRanker(sign)}
        run, task_counts = run_scenario(SCENARIO, changes, plugins=plugins)
        lifts.append(run.report.arms["b"].true_lift.value)
    assert task_counts[TEST_STAGE] == 2
    assert lifts[0] == 0 > lifts[1]


def test_log_has_every_impression_after_a_cached_run(run_scenario, tmp_path):
    run_scenario(SCENARIO)
    run, task_counts = run_scenario(SCENARIO, log=tmp_path / "log.parquet")
    assert task_counts[TEST_STAGE] == 1
    impression_count = np.sum([arm.impressions for arm in run.report.arms.values()])
    assert len(pd.read_parquet(tmp_path / "log.parquet")) == impression_count


def test_scenario_with_several_shards_is_not_cached(run_scenario):
    changes = {"engine.shard_users": 100}
    run_scenario(SCENARIO, changes)
    assert run_scenario(SCENARIO, changes)[1][TEST_STAGE] == 8


def test_run_survives_deletion_of_the_cache_at_every_stage(run_scenario, tmp_path, monkeypatch):
    expected, _ = run_scenario(SCENARIO)
    cache_directory = tmp_path / "cache"
    monkeypatch.setenv("CYGNET_CACHE", str(cache_directory))

    def delete_cache(*_):
        shutil.rmtree(cache_directory, ignore_errors=True)

    run = cygnet.run(SCENARIO, out=tmp_path / "runs", workers=1, progress=delete_cache)
    assert_equal_runs(run, expected)


def test_model_with_other_weights_has_another_key():
    models = [
        ArmModels(None, TrainedDeviceModel(weights, b"", np.zeros(1))) for weights in (b"a", b"b")
    ]
    assert make_model_key(models[0], False) != make_model_key(models[1], False)


def test_entry_has_no_user_profiles(make_world, simulate_arm):
    result = simulate_arm(make_world({"users.count": 20}))
    entry = ArmRollout.from_result(result, refresh_demand=None)
    assert result.log.profile.size > 0 == entry.log.profile.size
