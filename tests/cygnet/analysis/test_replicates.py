"""A run of two replicates, checked against the two runs of its seeds."""

import numpy as np
import pytest

import cygnet
from cygnet.analysis.notices.runs import RunNotice

SMALL_SIZE = {"days": 1, "users.count": 500}


@pytest.fixture(scope="module")
def replicated_run(heuristic_scenario, tmp_path_factory):
    """Return a run with the seeds 3 and 4 that is read back from its directory."""
    store = tmp_path_factory.mktemp("runs")
    run = cygnet.run(heuristic_scenario, SMALL_SIZE, seed=3, replicates=2, out=store, workers=1)
    return cygnet.open_run(run.path)


@pytest.fixture(scope="module")
def single_runs(heuristic_scenario, tmp_path_factory):
    """Return one run for each seed of `replicated_run`."""
    store = tmp_path_factory.mktemp("runs")
    return [
        cygnet.run(heuristic_scenario, SMALL_SIZE, seed=seed, out=store, workers=1)
        for seed in (3, 4)
    ]


def test_overall_lift_pools_the_replicates_and_the_scene_variance(replicated_run, single_runs):
    def get_oracle_lift(run):
        return run.against("default").report.arms["oracle"].true_lift

    log_lifts = [np.log1p(get_oracle_lift(run).value) for run in single_runs]
    scene_variances = replicated_run.trial.scene_variances.query(
        "by == 'overall' and metric == 'ctr' and arm != 'random' and other != 'random'"
    )
    # Each of the two variances has one degree of freedom.
    pooled_variance = (np.var(log_lifts, ddof=1) + scene_variances["variance"].mean()) / 2

    lift = get_oracle_lift(replicated_run)
    assert replicated_run.report.replicates == 2
    assert np.log1p(lift.value) == pytest.approx(np.mean(log_lifts))
    assert lift.error == pytest.approx((pooled_variance / 2) ** 0.5)


@pytest.mark.parametrize(("by", "group_index"), [("cold", 0), ("scene_age", -1)])
def test_shared_slice_averages_the_replicates(by, group_index, replicated_run, single_runs):
    def compute_log_lift(run):
        table = run.breakdown("ctr", by).table.query("arm == 'oracle'")
        return np.log1p(table.true_lift.iloc[group_index])

    expected = np.mean([compute_log_lift(run) for run in single_runs])
    assert compute_log_lift(replicated_run) == pytest.approx(expected)


def test_scene_lifts_come_from_the_first_replicate(replicated_run, single_runs):
    assert replicated_run.scenes.true_lift.equals(single_runs[0].scenes.true_lift)


def test_only_a_single_replicate_verdict_has_the_caveat(replicated_run, single_runs):
    def list_caveat_codes(run):
        return [caveat.code for caveat in run.report.arms["oracle"].true_verdict.caveats]

    assert RunNotice.SINGLE_REPLICATE not in list_caveat_codes(replicated_run)
    assert RunNotice.SINGLE_REPLICATE in list_caveat_codes(single_runs[0])
