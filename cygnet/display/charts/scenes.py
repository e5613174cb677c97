"""Charts of the scenes over time, and of SwAN's neighbours and experts for one scene."""

import altair as alt
import numpy as np
import pandas as pd

from cygnet.display.charts.components import (
    BLUE,
    GREY,
    RED,
    SHARE_AXIS,
    build_colour_encoding,
    build_day_encoding,
    build_reference_line,
)

_YELLOW = "#E8C547"
_COLOUR_BY_MECHANISM = {
    "Cloud's order": "#B8B8C8",
    "Re-ranked on the phone": "#7B6FB0",
    "Re-fresh": _YELLOW,
}
_ROW_HEIGHT_PX = 13


def plot_scene_timeline(
    scenes: pd.DataFrame, current_day: float, day_count: int, max_session_count: int
) -> alt.LayerChart:
    """Plot a bar for each scene's time online, coloured by its lift up to `current_day`.

    Args:
        scenes: The columns scene, online_day, offline_day, lift, and sessions, which counts the
            sessions just before `current_day`.
        current_day: The position of the cursor, in days from the start of the test.
        day_count: The length of the test.
        max_session_count: The number of sessions that gets the largest circle.
    """
    end_days = scenes["offline_day"].clip(0, day_count)
    data = scenes[["scene", "lift", "sessions"]].assign(
        day=scenes["online_day"].fillna(0).clip(0, day_count),
        end=end_days,
        elapsed_end=end_days.clip(upper=current_day),
        now=current_day,
    )
    chart = alt.Chart(data).encode(
        y=alt.Y(
            "scene:N",
            title=None,
            sort=None,
            axis=alt.Axis(labelFontSize=10, labelLimit=150, labelOverlap=False, labelFlush=False),
        ),
        tooltip=[
            alt.Tooltip("scene:N", title="Scene"),
            alt.Tooltip("lift:Q", title="Lift", format="+.2%"),
        ],
    )
    scheduled_bars = chart.mark_bar(color=GREY, opacity=0.18, cornerRadius=3).encode(
        x=build_day_encoding(day_count), x2=alt.X2("end:Q")
    )
    elapsed_bars = (
        chart.mark_bar(cornerRadius=3)
        .encode(
            x=alt.X("day:Q"),
            x2=alt.X2("elapsed_end:Q"),
            color=_build_lift_colour_encoding(data["lift"]),
        )
        .transform_filter("datum.elapsed_end > datum.day")
    )
    cursor = build_reference_line("x", current_day, is_dashed=False)
    session_circles = (
        chart.mark_circle(color=_YELLOW, stroke="#555", strokeWidth=0.7, opacity=0.95)
        .encode(x=alt.X("now:Q"), size=_build_session_size_encoding(max_session_count))
        .transform_filter("datum.sessions > 0")
    )
    return alt.LayerChart(
        layer=[scheduled_bars, elapsed_bars, cursor, session_circles],
        height=110 + _ROW_HEIGHT_PX * len(data),
    )


def _build_lift_colour_encoding(lifts: pd.Series) -> alt.Color:
    """Return a diverging scale that saturates at the 90th percentile of the absolute lifts."""
    limit = max(float(np.nanquantile([0, *lifts.abs()], 0.9)), 1e-4)
    return alt.Color(
        "lift:Q",
        scale=alt.Scale(
            domain=[-limit, 0, limit], range=[RED, "#D8D8D8", BLUE], clamp=True, interpolate="rgb"
        ),
        legend=alt.Legend(
            title="Lift", format="+.1~%", orient="top", titleOrient="left", gradientLength=150
        ),
    )


def _build_session_size_encoding(max_session_count: int) -> alt.Size:
    return alt.Size(
        "sessions:Q",
        scale=alt.Scale(range=[0, 420], domain=[0, max_session_count]),
        legend=alt.Legend(
            title="Sessions now", orient="top", titleOrient="left", tickCount=3, format="d"
        ),
    )


def plot_mechanism_counts(hours: pd.DataFrame, day_count: int) -> alt.Chart:
    """Plot one arm's decisions in each hour, stacked by the mechanism that served the page."""
    refresh_counts = hours["refreshes"]
    # A re-rank that is the fallback of a failed re-fresh is already counted as a re-fresh.
    device_counts = hours["reranks"] - hours["fallbacks"].clip(upper=hours["reranks"])
    cloud_counts = hours["decisions"] - device_counts - refresh_counts
    counts = pd.DataFrame(
        dict(zip(_COLOUR_BY_MECHANISM, (cloud_counts, device_counts, refresh_counts), strict=True))
    )
    counts["day"] = (hours["hour"] + 1) / 24
    data = counts.melt("day", var_name="mechanism", value_name="pages")
    chart: alt.Chart = alt.Chart(data, height=380).mark_area()
    return chart.encode(
        x=build_day_encoding(day_count),
        y=alt.Y("pages:Q", title="Decisions per hour", axis=alt.Axis(format="~s")),
        color=build_colour_encoding(_COLOUR_BY_MECHANISM, "mechanism").legend(
            columns=2, title=None, orient="top"
        ),
    )


def plot_scene_neighbours(neighbours: pd.DataFrame, colour: str) -> alt.LayerChart:
    """Plot a scene's neighbours around it. Each edge shows the number of equal key features."""
    angles = 2 * np.pi * np.arange(len(neighbours)) / len(neighbours)
    data = neighbours.assign(
        x=np.sin(angles),
        y=np.cos(angles),
        origin=0.0,
        midpoint_x=np.sin(angles) / 2,
        midpoint_y=np.cos(angles) / 2,
    )
    nodes = _encode_positions(data, "x", "y")
    midpoints = _encode_positions(data, "midpoint_x", "midpoint_y")
    centre = _encode_positions(data[:1], "origin", "origin")
    node_labels = nodes.mark_text(
        dy=alt.expr("datum.y < 0 ? 20 : -18"), color=GREY, fontSize=13, limit=170
    )
    layers = [
        nodes.mark_rule(color=GREY, opacity=0.6).encode(
            x2=alt.X2("origin:Q"), y2=alt.Y2("origin:Q")
        ),
        midpoints.mark_circle(size=480, color="#E4E4E4", opacity=1),
        midpoints.mark_text(color="#222").encode(text=alt.Text("equal_features:Q")),
        nodes.mark_circle(size=260, color=GREY, opacity=1),
        node_labels.encode(text=alt.Text("neighbour:N")),
        centre.mark_circle(size=700, color=colour, opacity=1),
    ]
    return alt.LayerChart(layer=layers, height=300)


def _encode_positions(data: pd.DataFrame, x_field: str, y_field: str) -> alt.Chart:
    return alt.Chart(data).encode(
        x=alt.X(f"{x_field}:Q", axis=None, scale=alt.Scale(domain=[-1.6, 1.6])),
        y=alt.Y(f"{y_field}:Q", axis=None, scale=alt.Scale(domain=[-1.3, 1.3])),
    )


def plot_expert_gates(experts: pd.DataFrame, colour: str) -> alt.Chart:
    """Plot, for one scene, the share of users for whom each adaptive expert's gate is open."""
    chart: alt.Chart = alt.Chart(experts, height=300).mark_bar(color=colour)
    return chart.encode(
        x=alt.X("expert:O", title="Adaptive expert", axis=alt.Axis(labelAngle=0)),
        y=alt.Y(
            "open:Q",
            title="Users for whom it is open",
            axis=SHARE_AXIS,
            scale=alt.Scale(domain=[0, 1]),
        ),
        tooltip=[
            alt.Tooltip("expert:O", title="Expert"),
            alt.Tooltip("open:Q", title="Open for", format=".0%"),
        ],
    )
