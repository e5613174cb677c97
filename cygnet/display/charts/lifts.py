"""Charts of lifts by day, by group and by scene.

`labels` maps every arm to its label, and `column` names the lift to plot. Its interval is in the
columns with the suffixes `_low` and `_high`.
"""

import math
from collections.abc import Mapping

import altair as alt
import numpy as np
import pandas as pd

from cygnet.display.charts.components import (
    DASHED_STROKE,
    GREY,
    LIFT_AXIS,
    RED,
    SHARE_AXIS,
    SOLID_STROKE,
    build_colour_encoding,
    build_lift_tooltips,
    build_reference_line,
    encode_arms,
    select_estimates,
)

_MAX_DAY_TICKS = 15
_MAX_ARMS_WITH_DARK_BANDS = 4
_MIN_SCENES_WITH_SMALL_POINTS = 200


def plot_cumulative_lift(
    labels: Mapping[str, str], table: pd.DataFrame, column: str
) -> alt.LayerChart | None:
    """Plot each arm's lift up to each day, with its interval as a band. `group` is the day."""
    data, colour = encode_arms(labels, select_estimates(table, column, "arm", "group"))
    if data.empty:
        return None
    days = data["group"].astype(int)
    tick_step = math.ceil(days.nunique() / _MAX_DAY_TICKS)
    chart = alt.Chart(data.assign(day=days)).encode(
        x=alt.X(
            "day:Q",
            title="Up to and including day",
            axis=alt.Axis(format="d", values=sorted(set(days))[::tick_step], grid=False),
            scale=alt.Scale(nice=False, zero=False, padding=12),
        ),
        color=colour,
    )
    band_opacity = 0.12 if data["arm"].nunique() <= _MAX_ARMS_WITH_DARK_BANDS else 0.03
    bands = chart.mark_area(opacity=band_opacity).encode(y=alt.Y("low:Q"), y2=alt.Y2("high:Q"))
    lines = chart.mark_line(point=True).encode(
        y=alt.Y("value:Q", title="Cumulative lift", axis=LIFT_AXIS),
        tooltip=build_lift_tooltips(label="Arm", group="Day"),
    )
    return alt.LayerChart(layer=[bands, build_reference_line("y"), lines], height=300)


def plot_lift_by_group(
    labels: Mapping[str, str], table: pd.DataFrame, column: str, has_legend: bool = True
) -> alt.LayerChart | None:
    """Plot each arm's lift and interval in each `group` of `table`."""
    data, colour = encode_arms(labels, select_estimates(table, column, "arm", "group"), has_legend)
    if data.empty:
        return None
    chart = alt.Chart(data).encode(
        x=alt.X(
            "group:N",
            title=None,
            sort=list(table["group"].unique()),
            axis=alt.Axis(labelAngle=0, labelOverlap=True),
        ),
        xOffset=alt.XOffset(
            "label:N", sort=list(data["label"].unique()), scale=alt.Scale(paddingOuter=1)
        ),
        color=colour,
        tooltip=build_lift_tooltips(label="Arm", group="Group"),
    )
    intervals = chart.mark_rule(strokeWidth=4, opacity=0.45).encode(
        y=alt.Y("low:Q", title="Lift", axis=LIFT_AXIS), y2=alt.Y2("high:Q")
    )
    points = chart.mark_point(filled=True, size=70, opacity=1).encode(y=alt.Y("value:Q"))
    return alt.LayerChart(layer=[build_reference_line("y"), intervals, points], height=300)


def plot_lift_by_scene(scenes: pd.DataFrame, column: str, colour: str) -> alt.LayerChart | None:
    """Plot one arm's scenes in order of lift. `harmed` scenes are red, and `cold` ones diamonds."""
    data = select_estimates(scenes, column, "scene", "cold", "harmed").sort_values("value")
    if data.empty:
        return None
    data = data.assign(
        effect=np.where(data["harmed"], "Harmed", "Not harmed"),
        rank=range(len(data)),
        kind=np.where(data["cold"].eq(True), "Cold", "Warm"),
    )
    chart = alt.Chart(data).encode(
        x=alt.X(
            "rank:Q",
            title="Scenes, from the lowest lift to the highest",
            axis=alt.Axis(labels=False, ticks=False, grid=False),
            scale=alt.Scale(domain=[-1, len(data)], nice=False),
        ),
        color=build_colour_encoding({"Harmed": RED, "Not harmed": colour}, "effect"),
        tooltip=build_lift_tooltips(scene="Scene"),
    )
    intervals = chart.mark_rule(strokeWidth=2, opacity=0.4).encode(
        y=alt.Y("low:Q", title="Lift", axis=LIFT_AXIS), y2=alt.Y2("high:Q")
    )
    legend = alt.Legend(title=None, orient="top", symbolFillColor=GREY)
    shape = alt.Shape(
        "kind:N",
        scale=alt.Scale(domain=["Cold", "Warm"], range=["diamond", "circle"]),
        legend=legend if data["cold"].notna().any() else None,
    )
    cold_size, warm_size = (90, 30) if len(data) < _MIN_SCENES_WITH_SMALL_POINTS else (24, 10)
    points = chart.mark_point(filled=True, opacity=1).encode(
        y=alt.Y("value:Q"),
        shape=shape,
        size=alt.condition(alt.datum.kind == "Cold", alt.value(cold_size), alt.value(warm_size)),
    )
    return alt.LayerChart(layer=[build_reference_line("y"), intervals, points], height=300)


def plot_lorenz_curve(curves: pd.DataFrame, colour: str) -> alt.Chart | None:
    """Plot the table of `Run.lorenz`, with the line on which all scenes have equal lifts."""
    if curves.empty:
        return None
    corrected_label, raw_label, equality_label = "Noise-corrected", "As measured", "Equal lifts"
    equality_line = np.linspace(0, curves.to_numpy()[-1, -1], len(curves))
    curves = curves.rename(columns={"raw": raw_label, "value": corrected_label})
    curves[equality_label] = equality_line
    translucent_colour = f"{colour}66"
    colours = {corrected_label: colour, raw_label: translucent_colour, equality_label: GREY}
    data = curves.reset_index().melt("scenes", var_name="curve", value_name="share")
    chart: alt.Chart = alt.Chart(data, height=300).mark_line()
    return chart.encode(
        x=alt.X("scenes:Q", title="Share of scenes, lowest lift first", axis=SHARE_AXIS),
        y=alt.Y("share:Q", title="Cumulative share of the lift", axis=SHARE_AXIS),
        color=build_colour_encoding(
            {label: colours[label] for label in colours if label in curves}, "curve"
        ),
        strokeDash=alt.condition(
            alt.datum.curve == equality_label, alt.value(DASHED_STROKE), alt.value(SOLID_STROKE)
        ),
    )
