"""Charts of how well the models predict, and of how well a fitted world matches its log."""

from collections.abc import Mapping

import altair as alt
import pandas as pd

from cygnet.analysis.reports.calibration import CalibrationReport
from cygnet.analysis.reports.diagnosis import DiagnosisReport
from cygnet.analysis.reports.evaluation import EvaluationReport
from cygnet.display.charts.components import (
    BLUE,
    DASHED_STROKE,
    GREY,
    SHARE_AXIS,
    build_colour_encoding,
)
from cygnet.display.colours import COLOURS
from cygnet.display.text.evaluation import MODEL_METRIC_LABELS


def plot_aucs(
    evaluation: EvaluationReport, metric: str, colours: Mapping[str, str]
) -> alt.LayerChart | None:
    """Plot each model's `metric`, such as "cold_auc", with its interval. `colours` is by label."""
    rows = [
        {
            "model": model.label,
            **model.intervals[metric].model_dump(include={"value", "low", "high"}),
        }
        for model in evaluation.models.values()
    ]
    data = pd.DataFrame(rows).dropna(subset="value")
    if data.empty:
        return None
    chart = alt.Chart(data).encode(
        y=alt.Y(
            "model:N",
            title=None,
            sort=None,
            axis=alt.Axis(labelLimit=200, labelFontSize=13, labelFlush=False),
        ),
        color=build_colour_encoding(colours, "model", has_legend=False),
        tooltip=[
            alt.Tooltip("model:N", title="Model"),
            alt.Tooltip("value:Q", title="AUC", format=".4f"),
        ],
    )
    intervals = chart.mark_rule(strokeWidth=5, opacity=0.45).encode(
        x=alt.X(
            "low:Q",
            title=MODEL_METRIC_LABELS[metric],
            scale=alt.Scale(zero=False, padding=20),
            axis=alt.Axis(format=".3f", tickCount=5),
        ),
        x2=alt.X2("high:Q"),
    )
    points = chart.mark_point(filled=True, size=90, opacity=1).encode(x=alt.X("value:Q"))
    return alt.LayerChart(layer=[intervals, points], height=80 + 40 * len(data))


def plot_qini_curve(diagnosis: DiagnosisReport, policy: str, colour: str) -> alt.Chart:
    """Plot the Qini curve of `policy`, and the straight line of a random policy."""
    random_label = "Random policy"
    curves = pd.DataFrame(diagnosis.models[policy].qini, columns=["share", policy])
    curves[random_label] = curves["share"] * curves[policy].iloc[-1]
    data = curves.melt("share", var_name="policy", value_name="gain")
    chart: alt.Chart = alt.Chart(data, height=280).mark_line()
    return chart.encode(
        x=alt.X("share:Q", title="Decisions re-freshed, by predicted uplift", axis=SHARE_AXIS),
        y=alt.Y("gain:Q", title="Gain per decision"),
        color=build_colour_encoding({policy: colour, random_label: GREY}, "policy"),
    )


def plot_qini_curves(diagnosis: DiagnosisReport) -> alt.VConcatChart:
    """Plot the Qini curve of each policy, one above the other."""
    charts = [
        plot_qini_curve(diagnosis, policy, colour)
        # The first colour is grey, which the random policy has.
        for policy, colour in zip(diagnosis.models, COLOURS[1:], strict=False)
    ]
    return alt.VConcatChart(vconcat=charts, resolve={"scale": {"color": "independent"}})


def plot_hourly_traffic_fit(fit: CalibrationReport) -> alt.Chart:
    """Plot the share of impressions in each hour of the day, in the log and in the simulation."""
    shares = pd.DataFrame(fit.hourly).rename(columns={"log": "Log", "simulated": "Simulated"})
    data = (
        shares.rename_axis("hour").reset_index().melt("hour", var_name="source", value_name="share")
    )
    chart: alt.Chart = alt.Chart(data, height=260).mark_line()
    return chart.encode(
        x=alt.X("hour:Q", title="Hour of the day", scale=alt.Scale(domain=[0, 23], nice=False)),
        y=alt.Y("share:Q", title="Share of impressions", axis=SHARE_AXIS),
        color=build_colour_encoding({"Log": GREY, "Simulated": BLUE}, "source"),
    )


def plot_scene_ctr_fit(fit: CalibrationReport) -> alt.LayerChart | None:
    """Plot each scene's simulated CTR against its logged CTR, with the line of equality."""
    if not fit.scenes:
        return None
    chart = alt.Chart(pd.DataFrame(map(vars, fit.scenes)))
    ctr_axis = alt.Axis(format=".1~%", tickCount=5)
    logged_ctr = alt.X("ctr:Q", title="A scene's CTR in the log", axis=ctr_axis)
    points = chart.mark_circle(size=60, color=BLUE).encode(
        x=logged_ctr,
        y=alt.Y("simulated_ctr:Q", title="Simulated", axis=ctr_axis),
        tooltip=alt.Tooltip("scene:N", title="Scene"),
    )
    equality_line = chart.mark_line(color=GREY, strokeDash=DASHED_STROKE).encode(
        x=logged_ctr, y=alt.Y("ctr:Q", title="Simulated")
    )
    return alt.LayerChart(layer=[equality_line, points], height=260)
