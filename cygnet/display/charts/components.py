"""The axes, encodings and layers that several charts share.

Pass channel objects such as `alt.X("day:Q")` to `encode`. Altair takes 10 ms to convert a string.
"""

from collections.abc import Mapping
from typing import Literal

import altair as alt
import pandas as pd

from cygnet.display.colours import assign_colours
from scenarios.errors import InputError

Chart = alt.Chart | alt.LayerChart | alt.FacetChart | alt.VConcatChart

LIFT_AXIS = alt.Axis(format="+.2~%", tickCount=6)
SHARE_AXIS = alt.Axis(format=".0%", tickCount=5)
NARROW_LAYOUT_CONDITION = "containerSize()[0] < 420"
GREY = "#888888"
RED = "#D55E00"
BLUE = "#0072B2"
DASHED_STROKE = [4, 3]
SOLID_STROKE = [1, 0]


def build_colour_encoding(
    colours: Mapping[str, str], field: str, has_legend: bool = True
) -> alt.Color:
    """Return an encoding that gives each value of `field` its colour in `colours`."""
    scale = alt.Scale(domain=list(colours), range=list(colours.values()))
    column_count = alt.ExprRef(f"{NARROW_LAYOUT_CONDITION} ? 2 : 3")
    legend = alt.Legend(
        title=None, orient="top", labelLimit=220, columns=column_count, symbolOpacity=1
    )
    return alt.Color(f"{field}:N", scale=scale, legend=legend if has_legend else None)


def build_day_encoding(day_count: int | None) -> alt.X:
    """Return an x encoding of the field `day` that spans the whole test."""
    return alt.X(
        "day:Q",
        title="Days into the test",
        scale=alt.Scale(domain=[0, day_count], nice=False),
        axis=alt.Axis(tickMinStep=1, format="d"),
    )


def encode_arms(
    labels: Mapping[str, str], frame: pd.DataFrame, has_legend: bool = True
) -> tuple[pd.DataFrame, alt.Color]:
    """Return `frame` with a column `label`, and the encoding that colours it by arm.

    `labels` must hold all arms in order, so that an arm has the same colour in every chart.
    """
    plotted_arms = set(frame["arm"])
    colours = {
        labels[arm]: colour for arm, colour in assign_colours(labels).items() if arm in plotted_arms
    }
    labelled_frame = frame.assign(label=frame["arm"].astype(str).map(labels))
    return labelled_frame, build_colour_encoding(colours, "label", has_legend)


def select_estimates(frame: pd.DataFrame, column: str, *other_columns: str) -> pd.DataFrame:
    """Return the rows that have an estimate in `column`, as the columns value, low and high."""
    new_names = {column: "value", f"{column}_low": "low", f"{column}_high": "high"}
    return frame[[*other_columns, *new_names]].rename(columns=new_names).dropna(subset="value")


def build_lift_tooltips(**title_by_field: str) -> list[alt.Tooltip]:
    """Return tooltips for the given nominal fields, followed by a lift and its interval."""
    lift_titles = {"value": "Lift", "low": "95% interval from", "high": "95% interval to"}
    tooltips = [alt.Tooltip(f"{field}:N", title=title) for field, title in title_by_field.items()]
    for field, title in lift_titles.items():
        tooltips.append(alt.Tooltip(f"{field}:Q", title=title, format="+.2%"))
    return tooltips


def build_reference_line(
    channel: Literal["x", "y"], position: float = 0, is_dashed: bool = True
) -> alt.Chart:
    """Return a vertical line at x = `position`, or a horizontal one at y = `position`."""
    line: alt.Chart = alt.Chart({"values": [{"position": position}]}).mark_rule(
        color=GREY, strokeDash=DASHED_STROKE if is_dashed else SOLID_STROKE
    )
    return line.encode(alt.X("position:Q") if channel == "x" else alt.Y("position:Q"))


def require_chart(
    chart: alt.Chart | alt.LayerChart | None, cause: str = "The result has no estimate to plot."
) -> Chart:
    """Return `chart` at a notebook's width. Raises `InputError` with `cause` if it is None."""
    if chart is None:
        raise InputError(cause)
    return chart.properties(width=600)
