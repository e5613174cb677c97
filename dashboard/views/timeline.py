"""The Scenes page's animated timeline of the test, with Play and Pause buttons."""

import math

import pandas as pd
import streamlit as st

from cygnet.analysis.categoricals import make_categorical
from cygnet.display import formatting, glossary
from cygnet.display.charts import scenes as charts
from cygnet.results.runs import Run
from dashboard import widgets
from sim.records import ExperimentView

_MAX_SCENE_COUNT = 36
_MAX_FRAME_COUNT = 56
_FRAME_INTERVAL_S = 0.5
_IS_PLAYING_KEY = "is_timeline_playing"


def render_timeline(
    run: Run, arm_name: str, experiment_view: ExperimentView, lift_by_scene: pd.Series
) -> None:
    widgets.render_section_header(
        "Timeline of the test",
        "Each bar spans the time that a scene is online, and is coloured by its final lift.",
    )
    day_count = run.report.days or 1
    hour_count = 24 * day_count
    hours_per_frame = math.ceil(hour_count / _MAX_FRAME_COUNT)
    session_counts = _count_sessions(run, arm_name, experiment_view, hours_per_frame)
    scenes = _select_busiest_scenes(run.calendar, session_counts)
    scenes = scenes.assign(lift=scenes["scene"].map(lift_by_scene))

    # The hour is stored apart from the slider, whose last value the browser may send again.
    state = st.session_state
    hour_key = f"timeline hour {run.path.name}"
    paused_hour = state.setdefault(hour_key, hour_count)
    is_playing = _render_play_button(hour_key, hour_count)

    @st.fragment(run_every=_FRAME_INTERVAL_S if is_playing else None)
    def render_frame() -> None:
        if is_playing:
            hour = _advance_playback(hour_key, hours_per_frame, hour_count)
        else:
            hour = state[hour_key] = st.slider("Hours into the test", 0, hour_count, paused_hour)
        is_current = session_counts.index.get_level_values(0) == (hour - 1) // hours_per_frame
        current_counts = session_counts[is_current].droplevel(0)
        table = scenes.assign(sessions=scenes["scene"].map(current_counts).fillna(0))
        if run.scenario:
            chart_cell, serving_cell = st.columns([2, 1], gap="large")
            with serving_cell:
                _render_serving_totals(run, arm_name, experiment_view, hour)
        else:
            chart_cell = st.container()
        with chart_cell:
            max_count = int(session_counts.max())
            widgets.render_chart(charts.plot_scene_timeline(table, hour / 24, day_count, max_count))
            if len(scenes) < len(run.calendar):
                st.caption(f"The {len(scenes)} busiest of {len(run.calendar):,} scenes.")

    if not scenes.empty:
        render_frame()


def _count_sessions(
    run: Run, arm_name: str, experiment_view: ExperimentView, hours_per_frame: int
) -> pd.Series:
    """Return the weighted number of sessions, indexed by frame and scene."""
    read_column = run.trial.sessions.get_reader(experiment_view, arm_name)
    frame_indices = (read_column("start_s") / (3_600 * hours_per_frame)).astype(int)
    weights = run.trial.users["weight"].to_numpy()[read_column("user")]
    scene_names = make_categorical(read_column("scene"), run.calendar["scene"])
    return pd.Series(weights).groupby([frame_indices, scene_names], observed=True).sum()


def _select_busiest_scenes(calendar: pd.DataFrame, session_counts: pd.Series) -> pd.DataFrame:
    """Return the calendar's rows for the busiest scenes, in the order that they go online."""
    totals = session_counts.groupby(level=1, observed=True).sum()
    is_busiest = calendar["scene"].isin(totals.nlargest(_MAX_SCENE_COUNT).index)
    return calendar[is_busiest].sort_values("online_day", na_position="first")


def _render_play_button(hour_key: str, hour_count: int) -> bool:
    """Render Play or Pause, and return whether the timeline is playing."""
    state = st.session_state
    is_playing = bool(state.get(_IS_PLAYING_KEY))

    def toggle_playback() -> None:
        state[_IS_PLAYING_KEY] = not is_playing
        if not is_playing:
            state[hour_key] %= hour_count  # At the end, Play starts again from hour 0.

    label, icon = ("Pause", "pause") if is_playing else ("Play", "play_arrow")
    st.button(label, icon=f":material/{icon}:", on_click=toggle_playback)
    return is_playing


def _advance_playback(hour_key: str, hours_per_frame: int, hour_count: int) -> int:
    """Move to the next frame, render the progress bar and return the hour, or stop at the end."""
    state = st.session_state
    if state[hour_key] >= hour_count:
        state[_IS_PLAYING_KEY] = False
        st.rerun()
    hour: int = min(state[hour_key] + hours_per_frame, hour_count)
    state[hour_key] = hour
    day_number = min(hour // 24 + 1, hour_count // 24)
    st.progress(hour / hour_count, f"Day {day_number}, {hour % 24:02}:00")
    return hour


def _render_serving_totals(
    run: Run, arm_name: str, experiment_view: ExperimentView, end_hour: int
) -> None:
    hours = run.hours
    is_selected = (hours["view"] == experiment_view) & (hours["arm"] == arm_name)
    hours = hours[is_selected & (hours["hour"] < end_hour)]
    totals = hours[["sessions", "decisions", "refreshes"]].sum()
    refresh_rate = totals["refreshes"] / max(totals["decisions"], 1)
    budget_text = formatting.format_percent(refresh_rate, digits=1)
    if (epsilon := run.report.arms[arm_name].epsilon) is not None:
        budget_text += f" of {100 * epsilon:g}%"
    st.metric("Sessions so far", f"{totals['sessions']:,}")
    st.metric("Re-fresh budget spent", budget_text, help=glossary.EPSILON.definition)
    widgets.render_chart(charts.plot_mechanism_counts(hours, run.report.days or 1))
