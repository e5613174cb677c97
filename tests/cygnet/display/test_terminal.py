"""The terminal output of a run."""

import cygnet


def test_table_shows_the_lift_and_does_not_interpret_markup_in_labels(tmp_path, capsys):
    arms = {"a": {"cloud": "random"}, "b": {"cloud": "default", "label": "[/bold] :smile:"}}
    scenario = {"replicates": 1, "days": 1, "users": {"count": 500}, "arms": arms}
    run = cygnet.run(scenario, out=tmp_path, workers=1)
    run.print()
    output = capsys.readouterr().out
    assert "[/bold] :smile:" in output
    assert f"{run.report.arms['b'].true_lift.value:+.2%}" in output


def test_output_starts_with_the_launch_decision_and_fits_40_lines(small_run, capsys):
    small_run.print()
    lines = capsys.readouterr().out.splitlines()
    assert small_run.report.answer.text
    assert lines[2].startswith(small_run.report.answer.text[:40])
    assert len(lines) <= 40


def test_replay_names_its_changed_setting_in_the_terminal_and_in_html(small_run, tmp_path, capsys):
    replay = cygnet.replay(small_run, {"users.count": 50}, out=tmp_path, workers=1)
    replay.print()
    expected = f"A replay of {small_run.path.name}, with users.count from 800 to 50."
    assert capsys.readouterr().out.splitlines()[1] == expected
    assert expected in replay.against("swan").to_html()
