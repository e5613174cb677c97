"""The HTML, charts and progress output of results in a notebook."""

import sys

import pytest

import cygnet
from cygnet.display.formatting import format_percent

TINY_SCENARIO = {
    "replicates": 1,
    "days": 1,
    "users": {"count": 300},
    "arms": {"a": {"cloud": "random"}, "<b>": {"cloud": "default"}},
}


def list_plotted_values(result, column):
    """Return the values of `column` in all the data sets of `result.plot()`."""
    datasets = result.plot().to_dict()["datasets"].values()
    return [row[column] for dataset in datasets for row in dataset if column in row]


def test_run_view_and_its_breakdowns_render_their_values(small_run):
    run = small_run.view("order_rate", "swan")
    lift = run.report.arms["meta"].metrics["order_rate"].true_lift
    assert format_percent(lift.value, signed=True) in run._repr_html_()
    assert lift.value in list_plotted_values(run, "value")
    plotted_days = list_plotted_values(run.breakdown(by="cumulative"), "day")
    assert set(plotted_days) == set(range(1, run.report.days + 1))
    assert "wifi" in list_plotted_values(run.who_waits(), "group")


def test_sweep_renders_its_gains_and_recommendation(small_run, tmp_path):
    sweep = cygnet.sweep(
        small_run.scenario, epsilons=[0.1], policies=["random"], out=tmp_path, workers=1
    )
    assert sweep.report.points[0].gain.value in list_plotted_values(sweep, "value")
    assert sweep.recommended.reason
    assert sweep.recommended.reason[:30] in sweep._repr_html_()


@pytest.mark.parametrize(
    ("command", "options", "column"),
    [
        ("power", {}, "power"),
        ("evaluate", {}, "value"),
        ("sweep", {"vary": {"behaviour.intent": [0, 2]}}, "value"),
    ],
)
def test_printable_result_has_a_chart_and_escaped_html(command, options, column):
    result = getattr(cygnet, command)(TINY_SCENARIO, workers=1, **options)
    assert any(list_plotted_values(result, column))
    html = result._repr_html_()
    assert "<b>" not in html
    assert html.count("\n") > 5


def test_progress_is_printed_only_in_a_notebook(tmp_path, monkeypatch, capsys):
    cygnet.run(TINY_SCENARIO, out=tmp_path, workers=1)
    assert capsys.readouterr().out == ""

    stages = []
    cygnet.run(
        TINY_SCENARIO, out=tmp_path, workers=1, progress=lambda stage, *_: stages.append(stage)
    )
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    cygnet.run(TINY_SCENARIO, out=tmp_path, workers=1)
    output = capsys.readouterr().out
    assert f"\r{stages[-1]}: 0% done" in output
    assert "\rSimulating the test: 0 of" in output
