"""The Results page's sections that replay a run with a change, and compare two runs."""

from collections.abc import Mapping
from pathlib import Path

import streamlit as st

import cygnet
from cygnet.analysis.comparison import flatten_settings
from cygnet.analysis.reports.run import ArmChange
from cygnet.display.messages import describe_notice
from cygnet.display.text.runs import describe_view
from cygnet.results.frames import flatten_to_frame
from cygnet.results.runs import Run
from dashboard import fields, job_control, run_store, widgets
from dashboard.run_view import RunView
from dashboard.text import escape_markdown, format_message
from dashboard.widgets import SIGNED_PERCENT_FORMAT, Column
from scenarios.errors import InputError
from scenarios.loader import load_scenario, parse_override_assignments

_MAX_LISTED_SETTINGS = 12
_MAX_VALUE_LENGTH = 100
_LIFT_COLUMNS = {
    "label": Column("Arm"),
    "lift_before": Column("Lift in that run", SIGNED_PERCENT_FORMAT),
    "lift_after": Column("Lift in this run", SIGNED_PERCENT_FORMAT),
}
_SIMULATION_COLUMNS = {
    **widgets.build_lift_columns("clicks_change", "Change in clicks per user"),
    "wait_change": Column("Change in latency", SIGNED_PERCENT_FORMAT),
    "cost_change": Column("Change in GPU cost", SIGNED_PERCENT_FORMAT),
    "clicks_change_reason": Column("Note"),
}


def render_replay_form(run: Run) -> None:
    """Render a form that simulates the run's scenario again, with one setting changed."""
    if run.scenario is None or run_store.is_read_only():
        return
    settings = flatten_settings(run.scenario)
    epsilon_keys = [key for key in settings if key.endswith(".epsilon") and settings[key] != "null"]
    keys = list(dict.fromkeys([*epsilon_keys, *settings]))
    with st.popover("Replay with a change", icon=":material/replay:"):
        tooltip = "docs/settings.md explains each setting."
        selected_key = fields.render_draft_selectbox(
            "Setting", keys, "replay setting", keys[0], width=320, help=tooltip
        )
        key = selected_key or keys[0]
        binding = fields.bind_draft_field(f"replay {run.path.name} {key}", settings[key])
        value = st.text_input("New value", **binding)
        if st.button("Replay the same users", type="primary"):
            try:
                changes = parse_override_assignments([f"{key}={value}"])
                load_scenario(run.scenario, changes)
            except InputError as error:
                st.error(format_message(error.message))
            else:
                job_control.start_job(
                    f"Replaying {run.report.name}",
                    "replay",
                    original=run.path,
                    changes=changes,
                    out=run_store.get_directory(),
                )


def render_comparison(view: RunView) -> None:
    """Render a selector of another run, and how the selected run differs from it."""
    labels = {
        name: run_store.get_run_label(name)
        for name in run_store.list_run_names()
        if name != view.run_name
    }
    if not labels:
        return
    widgets.render_section_header("Comparison with another run")
    changes = view.run.report.changes
    other_name = fields.render_url_selectbox(
        "Compare with",
        {"": "No other run"} | labels,
        "against",
        default=Path(changes.original).name if changes else None,
    )
    if not other_name:
        return
    if missing_options := view.list_options_missing_from(other_name):
        missing = " or ".join(missing_options)
        st.info(escape_markdown(f"That run does not have {missing}. Choose a view that both have."))
    else:
        _render_differences(view, view.with_run(other_name))


def _render_differences(view: RunView, other_view: RunView) -> None:
    comparison = cygnet.compare(other_view.run, view.run)
    columns = _LIFT_COLUMNS
    if view.run.scenario and other_view.run.scenario:
        st.markdown(_format_changed_settings(comparison.settings))
        columns = _LIFT_COLUMNS | _SIMULATION_COLUMNS
    st.caption(escape_markdown(f"Lifts are in {describe_view(view.run.report)}."))
    for notice in comparison.notices:
        st.caption(format_message(describe_notice(notice)))
    table = flatten_to_frame(ArmChange, list(comparison.arms.values()))
    widgets.render_table(table, columns, view.build_file_stem(f"against {other_view.run_name}"))


def _format_changed_settings(settings: Mapping[str, tuple[str, str]]) -> str:
    """Return a Markdown list of each setting's old and new value."""
    items = [
        escape_markdown(f"{key}: {old[:_MAX_VALUE_LENGTH]} → {new[:_MAX_VALUE_LENGTH]}")
        for key, (old, new) in settings.items()
    ]
    if (omitted_count := len(items) - _MAX_LISTED_SETTINGS) > 0:
        items[_MAX_LISTED_SETTINGS:] = [f"and {omitted_count} more"]
    return "\n".join(f"- {item}" for item in items) or "The settings are identical."
