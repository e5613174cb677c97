"""The panel at the top of every page, which lists the user's active, done and failed jobs."""

import io
import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import streamlit as st

from cygnet.execution.jobs import Job
from cygnet.execution.progress import RunStatus, list_active_runs
from dashboard import client_session, job_control, run_store
from dashboard.text import escape_markdown, format_message

PagesByName = Mapping[str, st.Page]

_RUN_CREATING_TASKS = ("run", "replay", "analyze")


def list_external_runs() -> list[RunStatus]:
    """Return the runs in progress in this store that were started outside the dashboard."""
    server_pid = job_control.get_job_queue("user").pid
    statuses = list_active_runs(run_store.get_directory())
    return [status for status in statuses if status.pid != server_pid]


def render_job_panel(pages: PagesByName) -> None:
    """Render the panel, or switch to the results once the run that this tab started has some."""
    followed_job_id = st.query_params.get(job_control.FOLLOWED_JOB_QUERY_KEY)
    for job in client_session.get_session().jobs:
        is_followed = job.id == followed_job_id and job.task in _RUN_CREATING_TASKS
        if is_followed and job.state == "done":
            job_control.dismiss_job(job)
            st.switch_page(pages["results"], query_params={"run": job.result.name})
        elif is_followed and job.state == "running" and (run_name := _find_provisional_run()):
            st.switch_page(pages["results"], query_params={"run": run_name})
        elif job.state == "done" and _is_result_on_screen(job):
            job_control.dismiss_job(job)
        elif not job.is_active:
            with st.container(border=True, horizontal=True, vertical_alignment="center"):
                _render_finished_job(job, pages)
    new_run_name = st.session_state.get("new_external_run")
    if new_run_name and new_run_name != st.query_params.get("run", new_run_name):
        st.page_link(
            pages["results"],
            label=f"Open the new run {escape_markdown(new_run_name)}",
            query_params={"run": new_run_name},
        )
    _watch_active_jobs(
        _get_activity_by_job_id(), run_store.list_run_names(), run_store.list_provisional_runs()
    )


def _find_provisional_run() -> str | None:
    """Return the name of the run that the user queue is simulating, once it can be opened."""
    server_pid = job_control.get_job_queue("user").pid
    for status in list_active_runs(run_store.get_directory()):
        if status.pid == server_pid and status.provisional_path:
            return status.run_name
    return None


def _is_result_on_screen(job: Job) -> bool:
    return job.task in _RUN_CREATING_TASKS and job.result.name == st.query_params.get("run")


def _get_activity_by_job_id() -> dict[str, bool]:
    return {job.id: job.is_active for job in client_session.get_session().jobs}


@st.fragment(run_every=1)
def _watch_active_jobs(
    rendered_activity: dict[str, bool],
    rendered_run_names: list[str],
    rendered_provisional_runs: dict[str, Path],
) -> None:
    """Render all progress bars, and rerun the page if the state that it rendered is out of date."""
    state = st.session_state
    run_names = run_store.list_run_names()
    external_runs = list_external_runs()
    has_external_run_ended = not external_runs and state.pop("has_seen_external_run", False)
    has_new_stage = rendered_provisional_runs != run_store.list_provisional_runs()
    is_first_run_new = run_names[:1] != rendered_run_names[:1]
    if (has_external_run_ended or external_runs) and is_first_run_new and run_names:
        state["new_external_run"] = run_names[0]
        st.rerun()
    has_emptiness_changed = bool(run_names) != bool(rendered_run_names)
    if has_emptiness_changed or has_new_stage or rendered_activity != _get_activity_by_job_id():
        st.rerun()

    for status in external_runs:
        state["has_seen_external_run"] = True
        job_control.render_progress_bar(f"Running {status.scenario}", status.progress)
    for job in client_session.get_session().jobs:
        if job.is_active:
            with st.container(border=True):
                if job_control.render_job_progress(job, "user"):
                    job_control.dismiss_job(job)
                    st.rerun()


def _render_finished_job(job: Job, pages: PagesByName) -> None:
    if job.state == "done" and not job_control.is_output_missing(job):
        text = f":green[:material/check:] **{escape_markdown(job.title)}** is done."
        st.markdown(text, width="stretch")
        _render_result_link(job, pages)
    else:
        if job.state == "done":
            st.error(format_message(t"{job.title} finished, but {job.result} no longer exists."))
        else:
            job_control.render_job_error(job)
        if st.button("Try again", key=f"retry {job.id}"):
            job_control.start_job(job.title, job.task, **job.arguments)
    st.button(
        "Dismiss",
        key=f"dismiss {job.id}",
        type="tertiary",
        on_click=job_control.dismiss_job,
        args=[job],
    )


def _render_result_link(job: Job, pages: PagesByName) -> None:
    render_link = partial(st.page_link, label="Open", icon=":material/arrow_forward:")
    if job.task in _RUN_CREATING_TASKS:
        render_link(pages["results"], query_params={"run": job.result.name})
    elif job.task == "calibrate":
        render_link(pages["new"], query_params={"task": "traffic"})
    else:
        st.download_button(
            "Download the export",
            partial(_create_zip_archive, job.result),
            f"{job.result.name}.zip",
            "application/zip",
            key=f"download {job.id}",
            type="primary",
            icon=":material/download:",
            on_click="ignore",
        )


def _create_zip_archive(directory: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(directory.iterdir()):
            archive.write(path, path.name)
    return buffer.getvalue()
