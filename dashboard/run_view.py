"""The selected run, metric, baseline and segment. The URL stores them for all pages."""

from dataclasses import dataclass, replace

import pandas as pd
import streamlit as st

from cygnet.display import glossary
from cygnet.display.text.runs import format_metric_label
from cygnet.results.runs import Run
from cygnet.store.directories import make_slug
from dashboard import fields, run_store
from dashboard.text import escape_markdown

_VIEW_QUERY_KEYS = ("run", "metric", "baseline", "segment", "cuped", "against")
_QUERY_KEY_BY_ALIAS = {"control": "baseline", "users": "segment"}
_ALL_USERS = "all"
_MAX_QUOTED_LENGTH = 100


@dataclass(frozen=True)
class RunView:
    """The selection that every table, chart and download uses. `run_name` is a directory name."""

    run_name: str
    metric: str
    baseline: str
    segment: run_store.SegmentFilter
    is_cuped_enabled: bool

    @property
    def stored_run(self) -> Run:
        """The run as it was stored."""
        return run_store.load_run(self.run_name)

    @property
    def run(self) -> Run:
        """The run, analyzed with this selection."""
        return run_store.load_run_view(
            self.run_name, self.metric, self.baseline, self.segment, self.is_cuped_enabled
        )

    def load_breakdown(self, by: str) -> pd.DataFrame:
        return run_store.load_breakdown(
            self.run_name, self.metric, self.baseline, self.segment, self.is_cuped_enabled, by
        )

    def build_file_stem(self, suffix: str = "") -> str:
        """Return a download's file name, without an extension, which describes this selection."""
        parts = [self.run_name, self.metric, f"vs {self.baseline}", *(self.segment or ())]
        if not self.is_cuped_enabled:
            parts.append("no cuped")
        return "_".join(make_slug(part) for part in [*parts, suffix] if part)

    def list_options_missing_from(self, run_name: str) -> list[str]:
        """Describe each part of this selection that the run `run_name` does not have."""
        options = _get_options_by_query_key(run_store.load_run(run_name))
        selection = {
            "metric": self.metric,
            "baseline": self.baseline,
            "segment": "=".join(self.segment) if self.segment else _ALL_USERS,
        }
        return [
            f"the {key} {value}" for key, value in selection.items() if value not in options[key]
        ]

    def with_run(self, run_name: str) -> RunView:
        return replace(self, run_name=run_name)


def normalize_query_params() -> None:
    """Replace each alias in the URL, such as `control`, with the key that it stands for."""
    for alias, key in _QUERY_KEY_BY_ALIAS.items():
        if alias in st.query_params:
            st.query_params[key] = st.query_params.pop(alias)


def get_view_query_params() -> dict[str, str]:
    """Return the query parameters that a link to another page must keep."""
    return {key: st.query_params[key] for key in _VIEW_QUERY_KEYS if key in st.query_params}


def render_view_selector(run_name: str) -> RunView:
    """Render the selectors, and return the selection.

    A value in the URL that this run does not have causes a warning, and stays in the URL.
    """
    run = run_store.load_run(run_name)
    report = run.report
    options = _get_options_by_query_key(run)
    missing_options = [
        f"the {key} '{st.query_params[key][:_MAX_QUOTED_LENGTH]}'"
        for key, labels in options.items()
        if key in st.query_params and not fields.get_url_option(key, labels)
    ]
    metric = fields.render_url_selectbox(
        "Metric", options["metric"], "metric", default=report.default_metric
    )
    baseline = fields.render_url_selectbox(
        "Baseline", options["baseline"], "baseline", default=report.control
    )
    segment_code = fields.render_url_selectbox("Users", options["segment"], "segment")
    is_cuped_enabled = True
    if report.is_adjusted and report.unit != "period":
        is_cuped_enabled = fields.render_url_toggle(
            "CUPED", "cuped", default=True, tooltip=glossary.CUPED.definition
        )
    if missing_options:
        text = f"This run does not have {' or '.join(missing_options)}, so its default is shown."
        st.warning(escape_markdown(text))
    segment = _get_segments_by_code(run).get(segment_code)
    return RunView(run_name, metric, baseline, segment, is_cuped_enabled)


def _get_segments_by_code(run: Run) -> dict[str, tuple[str, str]]:
    return {
        f"{column}={value}": (column, value)
        for column, values in run.trial.segments.items()
        for value in values
    }


def _get_options_by_query_key(run: Run) -> dict[str, dict[str, str]]:
    """Return the values that each selector offers, with their labels."""
    segments = _get_segments_by_code(run)
    segment_labels = {code: f"{column}: {value}" for code, (column, value) in segments.items()}
    return {
        "metric": {name: format_metric_label(run.report.plan, name) for name in run.trial.metrics},
        "baseline": run.report.arm_labels,
        "segment": {_ALL_USERS: "All users"} | segment_labels,
    }
