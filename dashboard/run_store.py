"""Cached access to the runs in the store, by directory name."""

import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import streamlit as st

from cygnet.execution.dashboard_server import READ_ONLY_ENV_VAR, STORE_ENV_VAR
from cygnet.execution.progress import list_active_runs
from cygnet.results.runs import Run
from cygnet.store.directories import DEFAULT_STORE_DIRECTORY
from cygnet.store.lookup import list_run_directories
from cygnet.store.manifest import translate_read_errors
from cygnet.store.runs import read_title

SegmentFilter = tuple[str, str] | None
"""A segment's column and value, or None for all users."""


class _RunCacheKey(NamedTuple):
    """A path is not enough: a run can be renamed, and a deleted directory's name can be reused."""

    path: str
    modified_ns: int
    title: str | None


def get_directory() -> Path:
    """Return the absolute path of the run store."""
    return Path(os.environ.get(STORE_ENV_VAR, DEFAULT_STORE_DIRECTORY)).resolve()


def is_read_only() -> bool:
    return os.environ.get(READ_ONLY_ENV_VAR, "") not in ("", "0")


def list_run_names() -> list[str]:
    """Return the names of the provisional runs, and then of the stored runs, newest first."""
    stored_names = [path.name for path in list_run_directories(get_directory())]
    return list(dict.fromkeys([*list_provisional_runs(), *stored_names]))


def list_provisional_runs() -> dict[str, Path]:
    """Return the directory of each run that is still in progress, by the name that it will have."""
    if is_read_only():
        return {}
    store = get_directory()
    return {
        status.run_name: store / status.provisional_path
        for status in list_active_runs(store)
        if status.provisional_path and not (store / status.run_name).exists()
    }


def is_provisional(run_name: str) -> bool:
    return run_name in list_provisional_runs()


def get_run_label(run_name: str) -> str:
    title = read_title(get_directory() / run_name)
    return f"{title} · {run_name}" if title else run_name


def load_run(run_name: str) -> Run:
    return _read_run(_get_cache_key(run_name))


def load_run_view(
    run_name: str, metric: str, baseline: str, segment: SegmentFilter, use_cuped: bool
) -> Run:
    """Return the run, analyzed for `metric` against `baseline` among the users of `segment`."""
    return _compute_view(_get_cache_key(run_name), metric, baseline, segment, use_cuped)


def load_breakdown(
    run_name: str, metric: str, baseline: str, segment: SegmentFilter, use_cuped: bool, by: str
) -> pd.DataFrame:
    """Return the lifts of `load_run_view`, with one row for each arm and group of `by`."""
    return _compute_breakdown(_get_cache_key(run_name), metric, baseline, segment, use_cuped, by)


def _get_cache_key(run_name: str) -> _RunCacheKey:
    path = list_provisional_runs().get(run_name, get_directory() / run_name)
    with translate_read_errors(path, None):  # A provisional run vanishes if it is cancelled.
        modified_ns = (path / "manifest.json").stat().st_mtime_ns
    return _RunCacheKey(str(path), modified_ns, read_title(path))


@st.cache_resource(max_entries=6, show_spinner="Reading the run…")
def _read_run(key: _RunCacheKey) -> Run:
    return Run.read(Path(key.path))


@st.cache_resource(max_entries=24, show_spinner="Computing this view…")
def _compute_view(
    key: _RunCacheKey, metric: str, baseline: str, segment: SegmentFilter, use_cuped: bool
) -> Run:
    run = _read_run(key)
    if (metric, baseline, segment, use_cuped) == ("ctr", run.report.control, None, True):
        return run.with_report_fields(metric=metric)  # The stored report already has this view.
    return run.view(metric, baseline, dict([segment]) if segment else {}, use_cuped)


@st.cache_resource(max_entries=64, show_spinner=False)
def _compute_breakdown(
    key: _RunCacheKey, metric: str, baseline: str, segment: SegmentFilter, use_cuped: bool, by: str
) -> pd.DataFrame:
    return _compute_view(key, metric, baseline, segment, use_cuped).breakdown(metric, by).table
