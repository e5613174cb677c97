"""One metric by the groups of a slice."""

import numpy as np
import pandas as pd
import pytest

import cygnet
from cygnet.analysis import breakdown
from cygnet.analysis.metrics import METRICS
from cygnet.analysis.notices import create_notice
from cygnet.analysis.notices.runs import RunNotice


@pytest.mark.parametrize("by", ["cold", "scene", "scene_age", "day", "network", "activity"])
def test_each_group_sums_its_sessions(by, heuristic_run):
    sessions = heuristic_run.sessions.query("view == 'split' and arm == 'default'")
    sessions = sessions.astype({"scene": str}).merge(heuristic_run.calendar)
    sessions = sessions.join(heuristic_run.trial.users.filter(like="segment"), on="user")
    age_days = np.floor(sessions.start_s / 86_400 - sessions.online_day)
    groups_by_slice = {
        "cold": sessions.cold.map({True: "cold", False: "warm"}),
        "scene": sessions.scene,
        "scene_age": np.select(
            [age_days == 0, age_days == 1, age_days == 2, age_days < 7],
            ["day 1", "day 2", "day 3", "days 4 to 7"],
            "day 8 on",
        ),
        "day": (sessions.start_s // 86_400 + 1).astype(int).astype(str),
        "network": sessions.segment_network,
        "activity": sessions.segment_activity,
    }
    totals = sessions.groupby(groups_by_slice[by], observed=True)[["clicks", "impressions"]].sum()
    expected = (totals.clicks / totals.impressions).dropna().to_dict()

    table = heuristic_run.breakdown("ctr", by).table.query("arm == 'default'").set_index("group")
    assert table.value.dropna().to_dict() == pytest.approx(expected)


def test_every_metric_of_every_slice_has_a_lift_or_a_reason(heuristic_run, capsys):
    for metric in METRICS:
        for by in heuristic_run.trial.slices:
            table = heuristic_run.breakdown(metric, by).table
            for column in ("lift", "cuped_lift", "true_lift"):
                is_missing = table[column].isna()
                assert (is_missing == table[f"{column}_reason_code"].notna()).all()
                assert (is_missing == table[f"{column}_reason"].notna()).all()
    heuristic_run.breakdown("wait", "phone").print()
    assert "low-end" in capsys.readouterr().out


def test_last_cumulative_day_is_the_overall_lift_with_the_anytime_interval(heuristic_run):
    last_day = heuristic_run.breakdown("ctr", "cumulative").arms["oracle"][-1]
    arm = heuristic_run.report.arms["oracle"]
    assert last_day.lift.value == pytest.approx(arm.lift.value)
    assert last_day.lift.low == pytest.approx(arm.anytime_lift.low)
    assert arm.anytime_lift.low < arm.lift.low


def test_scene_limit_omits_only_scenes_without_a_lift(monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    # Only scenes 0 to 5 have enough users for a lift.
    scene = np.append(rng.integers(6, size=3_000), rng.integers(6, 90, size=600))
    log = pd.DataFrame({"scene": scene, "click": rng.random(3_600) < 0.1 + scene % 6 / 10})
    log = log.assign(user=log.index, arm=np.where(log.index % 2, "a", "b"))
    complete_report = cygnet.analyze(log, "a", out=tmp_path).report

    monkeypatch.setattr(breakdown, "MAX_SCENE_ARM_PAIRS", 4)
    truncated = cygnet.analyze(log, "a", out=tmp_path).report
    assert truncated.arms == complete_report.arms
    assert truncated.scenes == [row for row in complete_report.scenes if int(row.scene) < 6]
    scene_count = len(set(scene))
    assert truncated.notices[-1] == create_notice(
        RunNotice.UNLISTED_SCENES, count=scene_count - 6, total=scene_count
    )
