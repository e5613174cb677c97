"""Charts of the ε frontier, and of the fleet over time."""

from collections.abc import Mapping

import altair as alt
import numpy as np
import pandas as pd

from cygnet.analysis.reports.run import Report
from cygnet.analysis.reports.sweep import Recommendation
from cygnet.display.charts.components import (
    GREY,
    LIFT_AXIS,
    RED,
    build_colour_encoding,
    build_day_encoding,
    build_lift_tooltips,
    build_reference_line,
    encode_arms,
    select_estimates,
)

_WITHIN_LIMITS_LABEL = "Within the limits"
_OVER_LIMITS_LABEL = "Over the limits"


def plot_frontier(
    points: pd.DataFrame,
    colours: Mapping[str, str],
    epsilon: float | None,
    recommendation: Recommendation | None,
) -> alt.LayerChart | None:
    """Plot each policy's gain against the re-fresh budget.

    Args:
        points: The table of `Sweep.points`.
        colours: The colour of each policy.
        epsilon: A budget to mark with a vertical line, or None.
        recommendation: The point to highlight, or None.
    """
    data = select_estimates(points, "gain", "policy", "epsilon", "within_limits", "is_estimate")
    if data.empty:
        return None
    data["limits"] = np.where(data["within_limits"], _WITHIN_LIMITS_LABEL, _OVER_LIMITS_LABEL)
    data["source"] = np.where(data["is_estimate"], "Estimated", "Simulated")
    policies = set(data["policy"])
    chart = alt.Chart().encode(
        x=alt.X("epsilon:Q", title="Re-fresh budget ε", axis=alt.Axis(format=".2~f", tickCount=8)),
        color=build_colour_encoding(
            {policy: colour for policy, colour in colours.items() if policy in policies}, "policy"
        ),
    )
    gain = alt.Y("value:Q", title="Gain in clicks per user", axis=LIFT_AXIS)
    layers = [
        chart.mark_area(opacity=0.1).encode(alt.Y("low:Q"), alt.Y2("high:Q")),
        build_reference_line("y"),
    ]
    if epsilon is not None:
        layers.append(build_reference_line("x", epsilon, is_dashed=False))
    layers += [
        chart.mark_line().encode(y=gain),
        chart.mark_point(filled=True, opacity=1).encode(
            y=gain,
            size=alt.Size(
                "source:N",
                scale=alt.Scale(domain=["Simulated", "Estimated"], range=[110, 22]),
                legend=alt.Legend(title=None, orient="top", symbolFillColor=GREY),
            ),
            shape=_build_limits_encoding(has_legend=not data["within_limits"].all()),
            tooltip=build_lift_tooltips(
                policy="Policy", epsilon="ε", limits="Fleet", source="Source"
            ),
        ),
    ]
    if recommendation and recommendation.policy in policies:
        data["is_recommended"] = (data["policy"] == recommendation.policy) & (
            data["epsilon"] == recommendation.epsilon
        )
        layers += _build_recommendation_layers()
    return alt.LayerChart(data=data, layer=layers, height=340)


def _build_limits_encoding(has_legend: bool) -> alt.Shape:
    scale = alt.Scale(
        domain=[_WITHIN_LIMITS_LABEL, _OVER_LIMITS_LABEL], range=["circle", "triangle-up"]
    )
    legend = alt.Legend(title=None, orient="top", symbolFillColor=GREY)
    return alt.Shape("limits:N", scale=scale, legend=legend if has_legend else None)


def _build_recommendation_layers() -> list[alt.Chart]:
    """Return a ring and a label for the point whose field `is_recommended` is true."""
    point = alt.Chart().encode(alt.X("epsilon:Q"), alt.Y("value:Q"))
    point = point.transform_filter("datum.is_recommended")
    return [
        point.mark_point(size=380, color=GREY, strokeWidth=2),
        point.mark_text(text="Recommended", dy=-22, color=GREY, fontSize=13, fontWeight=600),
    ]


def plot_hourly_metric(
    report: Report,
    hours: pd.DataFrame,
    column: str,
    title: str,
    number_format: str,
    incidents: pd.DataFrame,
) -> alt.LayerChart:
    """Plot one serving metric by hour, for the full rollout of each arm.

    Args:
        report: Gives the arms' labels and the length of the test.
        hours: The table of `Run.hours`.
        column: The metric's column in `hours`.
        title: The title of the y axis.
        number_format: The d3 format of the metric's values.
        incidents: The intervals to shade, with the columns day, end and what (a description).
    """
    hours = hours[hours["view"] == "truth"]
    values = pd.DataFrame(
        {"arm": hours["arm"], "day": (hours["hour"] + 0.5) / 24, "value": hours[column]}
    )
    data, colour = encode_arms(report.arm_labels, values)
    lines = (
        alt.Chart(data.replace(np.inf, np.nan))
        .mark_line(strokeWidth=1.5)
        .encode(
            x=build_day_encoding(report.days),
            y=alt.Y("value:Q", title=title, axis=alt.Axis(format=number_format)),
            color=colour,
            tooltip=[
                alt.Tooltip("label:N", title="Arm"),
                alt.Tooltip("value:Q", title=title, format=number_format),
            ],
        )
    )
    if incidents.empty:
        return alt.LayerChart(layer=[lines], height=280)
    incident_bands = (
        alt.Chart(incidents)
        .mark_rect(color=RED, opacity=0.15, clip=True)
        .encode(
            x=alt.X("day:Q"), x2=alt.X2("end:Q"), tooltip=alt.Tooltip("what:N", title="Incident")
        )
    )
    return alt.LayerChart(layer=[incident_bands, lines], height=280)
