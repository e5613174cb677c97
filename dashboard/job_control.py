"""Start jobs and show their progress. A job continues through clicks, reloads and closed tabs."""

from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

import streamlit as st

from cygnet.display import formatting
from cygnet.display.progress import ProgressState
from cygnet.execution.jobs import Job, JobQueue
from dashboard import client_session
from dashboard.text import escape_markdown, format_message

QueueName = Literal["user", "point", "background"]
"""The queues are separate so that a job that a user starts never waits for one that a page starts.

"point" simulates the selected ε where it cannot be estimated. "background" computes response
curves, sweeps and model checks. Both have a low priority, so that the pages stay responsive.
"""

FOLLOWED_JOB_QUERY_KEY = "job"
"""The query parameter with the id of the job whose run this tab, and no other, will open."""

_POLL_INTERVAL_S = 0.7


@st.cache_resource(show_spinner=False)
def get_job_queue(name: QueueName) -> JobQueue:
    """Return the queue `name`, which all clients share."""
    return JobQueue("dashboard.tasks", is_low_priority=name != "user")


def start_job(title: str, task: str, **arguments: object) -> None:
    """Start a job for the user, and rerun the page. The job panel lists it until dismissed."""
    session = client_session.get_session()
    job = get_job_queue("user").submit(
        Job(title, task, arguments), session.client_id, restart_if_finished=True
    )
    other_jobs = [
        other for other in session.jobs if other.deduplication_key != job.deduplication_key
    ]
    session.jobs = [*other_jobs, job]
    st.query_params[FOLLOWED_JOB_QUERY_KEY] = job.id
    st.rerun()


def dismiss_job(job: Job) -> None:
    """Remove `job` from the job panel, and cancel it if no other client is waiting for it."""
    session = client_session.get_session()
    get_job_queue("user").release(job, session.client_id)
    session.jobs = [other for other in session.jobs if other is not job]


def is_output_missing(job: Job) -> bool:
    """Return whether `job` stored a result that has since been moved or deleted."""
    return isinstance(job.result, Path) and not job.result.exists()


def poll_job_result(
    slot: str,
    queue_name: QueueName,
    title: str,
    task: str,
    load_result: Callable[[Job], Any] = attrgetter("result"),
    /,
    **arguments: object,
) -> Any:
    """Return the result of a job that a page needs, and submit the job if necessary.

    Until the job is done, this renders its progress or its error, and returns None. A tab has one
    job in each `slot`, so a job with other arguments releases the previous one. `load_result`
    returns the result of a finished job, or None if that has since been lost.
    """
    session = client_session.get_session()
    queue = get_job_queue(queue_name)
    job = Job(title, task, arguments)
    is_cancelled = job.deduplication_key in session.cancelled_job_keys
    if not is_cancelled:
        job = queue.submit(job, session.client_id)
        if is_output_missing(job):
            job = queue.submit(job, session.client_id, restart_if_finished=True)
    _assign_slot(slot, queue, job)

    if job.is_active and not is_cancelled:
        st.fragment(_watch_job, run_every=_POLL_INTERVAL_S)(job, queue_name)
        return None
    if job.state != "done":
        render_job_error(job)
    elif (result := load_result(job)) is not None:
        return result
    else:
        st.error(escape_markdown(f"{title} finished, but its result is missing or out of date."))
    if st.button("Try again", key=f"retry {slot}"):
        session.cancelled_job_keys.discard(job.deduplication_key)
        queue.submit(job, session.client_id, restart_if_finished=True)
        st.rerun()
    return None


def release_slot(slot: str) -> None:
    """Cancel the job in `slot`, which the page no longer needs, unless another client does."""
    if assignment := st.session_state.pop(f"job {slot}", None):
        queue, job = assignment
        queue.release(job, client_session.get_session().client_id)


def render_job_error(job: Job) -> None:
    """Render why a failed or cancelled job has no result."""
    if job.error is None:
        st.error(escape_markdown(f"{job.title} was cancelled."))
    else:
        st.error(format_message(t"{job.title} failed. {job.error}"))


def render_job_progress(job: Job, queue_name: QueueName) -> bool:
    """Render an active job with a Cancel button, and return whether the button was clicked."""
    if (
        job.provisional_text and job.task == "curve"
    ):  # Other tasks have a run or an estimate to show.
        # Two trailing spaces are a line break in Markdown.
        lines = map(escape_markdown, job.provisional_text.splitlines())
        st.info("  \n".join(lines), icon=":material/hourglass_top:")
    status = "Starting"
    if ahead_count := get_job_queue(queue_name).count_jobs_ahead(job):
        status = f"Waiting for {formatting.format_count(ahead_count, 'earlier job')}"
    with st.container(horizontal=True, vertical_alignment="center"):
        render_progress_bar(job.title, job.progress, status)
        return st.button(
            "Cancel",
            key=f"cancel {job.id}",
            type="secondary" if queue_name == "user" else "tertiary",
        )


def render_progress_bar(
    title: str, progress: ProgressState, initial_status: str = "Starting"
) -> None:
    """Render the share done and the time left, with the latest unfinished stage.

    Without a total, the bar is that of the stage. `initial_status` is shown until one begins.
    """
    stages = progress.stages or {initial_status: (0, 1)}
    unfinished_stages = [name for name, (done, total) in stages.items() if done < total]
    stage = (unfinished_stages or list(stages))[-1]
    done_count, total_count = stages[stage]
    share = done_count / max(total_count, 1) if progress.share_done is None else progress.share_done
    parts = [
        f"**{escape_markdown(title)}**",
        progress.describe_total(),
        f"{escape_markdown(stage)}…",
    ]
    st.progress(share, text=" · ".join(filter(None, parts)))


def _assign_slot(slot: str, queue: JobQueue, job: Job) -> None:
    _, previous_job = st.session_state.get(f"job {slot}", (queue, job))
    if previous_job is not job:
        release_slot(slot)
    st.session_state[f"job {slot}"] = (queue, job)


def _watch_job(job: Job, queue_name: QueueName) -> None:
    """Render the job's progress, and rerun the whole page once it finishes or is cancelled."""
    if not job.is_active:
        st.rerun()
    if render_job_progress(job, queue_name):
        session = client_session.get_session()
        session.cancelled_job_keys.add(job.deduplication_key)
        get_job_queue(queue_name).release(job, session.client_id)
        st.rerun()
