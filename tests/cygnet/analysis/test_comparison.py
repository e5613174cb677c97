"""The differences between a replay and its original run."""

import pytest

import cygnet


def test_replay_reports_the_changed_setting_and_its_effect(heuristic_run, tmp_path, capsys):
    replay = cygnet.replay(heuristic_run, {"arms.default.cloud": "oracle"}, out=tmp_path, workers=1)
    changes = cygnet.open_run(replay.path).report.changes
    assert changes.settings == {"arms.default.cloud": ("default", "oracle")}
    assert changes.arms["random"].ctr_change.high == 0
    oracle_lift = heuristic_run.against("default").report.arms["oracle"].true_lift
    assert changes.arms["default"].ctr_change.low == pytest.approx(oracle_lift.low)

    replay.print()
    assert "arms.default.cloud from default to oracle" in capsys.readouterr().out
