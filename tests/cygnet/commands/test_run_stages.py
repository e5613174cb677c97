"""A run's provisional results, and its progress."""

import shutil

import numpy as np
import pytest

import cygnet
from cygnet.analysis import replicate_size
from cygnet.display.progress import TOTAL_STAGE
from cygnet.execution.progress import StatusFile, list_active_runs

SCENARIO = {
    "name": "staged",
    "days": 1,
    "cuped_days": 0,
    "replicates": 3,
    "users": {"count": 600},
    "arms": {"a": {"cloud": "random"}, "b": {"cloud": "oracle"}},
}


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    """Return a run, copies of its provisional runs, its provisional texts and its total shares."""
    store = tmp_path_factory.mktemp("runs")
    provisional_runs, texts, shares = [], [], []
    set_provisional_run = StatusFile.set_provisional_run

    def copy_provisional_run(status_file, run_path):
        set_provisional_run(status_file, run_path)
        (status,) = list_active_runs(store)
        copy_path = tmp_path_factory.mktemp("copy") / status.run_name
        shutil.copytree(store / status.provisional_path, copy_path)
        provisional_runs.append(cygnet.open_run(copy_path))

    def record_share(stage, completed_count, total_count):
        if stage == TOTAL_STAGE:
            shares.append(completed_count / total_count)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(StatusFile, "set_provisional_run", copy_provisional_run)
        run = cygnet.run(
            SCENARIO, out=store, workers=1, provisional=texts.append, progress=record_share
        )
    return run, provisional_runs, texts, shares


def test_provisional_runs_have_no_verdict_in_any_view(stages):
    run, provisional_runs, texts, _ = stages
    assert run.report.arms["b"].true_verdict.outcome == "better"
    assert [stage.report.replicates for stage in provisional_runs] == [1, 2]
    for stage in provisional_runs:
        assert stage.path.name == run.path.name
        for view in (stage, stage.against("b"), stage.only("network", "wifi")):
            (arm,) = view.report.treatment_arms.values()
            assert view.report.answer.arm is None
            assert arm.verdict.outcome == arm.true_verdict.outcome == "withheld"
            assert "Provisional" in view.to_html()
    assert [text.splitlines()[0] for text in texts] == [
        f"Provisional, from {count} of 3 replicates:" for count in (1, 2)
    ]
    assert "Better" not in "".join(texts)


def test_first_stage_has_the_estimates_of_one_replicate_without_their_interval(stages, tmp_path):
    _, (first, second), texts, _ = stages
    single = cygnet.run(SCENARIO, replicates=1, out=tmp_path, workers=1)
    arm, expected = first.report.arms["b"], single.report.arms["b"]
    assert arm.true_lift.value == expected.true_lift.value
    assert arm.true_lift.low is arm.true_lift.p is arm.impact.extra_orders.low is None
    assert first.breakdown(by="cold").table["true_lift_low"].isna().all()
    assert "[" not in texts[0]
    # The split test and the scenes come from the first replicate in the final run too.
    assert arm.lift == expected.lift
    assert first.report.scenes == single.report.scenes
    assert second.report.arms["b"].true_lift.low < second.report.arms["b"].true_lift.value


def test_only_the_final_run_stays_in_the_store(stages):
    run, *_ = stages
    assert [path.parent for path in run.path.parent.rglob("manifest.json")] == [run.path]


def test_total_progress_runs_from_0_to_1(stages):
    *_, shares = stages
    assert (shares[0], shares[-1]) == (0, 1)
    assert len(set(shares)) > SCENARIO["replicates"]


def test_smaller_later_replicates_simulate_the_first_users(tmp_path, monkeypatch):
    monkeypatch.setattr(replicate_size, "LATER_USER_COUNTS", (200,))
    options = {"out": tmp_path, "workers": 1}
    run = cygnet.run(SCENARIO, replicates=2, **options)
    replicates = [
        cygnet.run(SCENARIO, {"users.count": user_count}, seed=seed, replicates=1, **options)
        for seed, user_count in ((7, 600), (8, 200))
    ]
    log_lifts = np.log1p([replicate.report.arms["b"].true_lift.value for replicate in replicates])
    assert run.report.arms["b"].true_lift.value == pytest.approx(np.expm1(log_lifts.mean()))
