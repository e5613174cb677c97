"""The frame around every page: the page links, the job panel and the run selector."""

import os
from collections.abc import Callable
from functools import partial

import streamlit as st

from cygnet.display.text.runs import format_overview
from cygnet.execution.dashboard_server import INITIAL_RUN_ENV_VAR
from cygnet.store.directories import delete_directory_atomically
from dashboard import (
    client_session,
    fields,
    job_control,
    job_panel,
    run_store,
    run_view,
    streamlit_internals,
)
from dashboard.text import escape_markdown, format_message
from dashboard.views import budget, models, new_run, results, scenes
from scenarios.errors import InputError

# The title, icon and render function of each page that shows a run, by URL path.
_RUN_PAGES = {
    "results": ("Results", ":material/insights:", results.render_page),
    "scenes": ("Scenes", ":material/view_timeline:", scenes.render_page),
    "budget": ("Budget", ":material/tune:", budget.render_page),
    "models": ("Models", ":material/neurology:", models.render_page),
}


def render_app() -> None:
    """Render the page that the URL selects, inside the frame."""
    pages = _create_pages()
    home_page = st.Page(
        partial(_render_run_page, results.render_page),
        title=pages["results"].title,
        url_path="home",
        default=True,
    )
    # Streamlit's own navigation is hidden because its links drop the query parameters.
    current_page = st.navigation([home_page, *pages.values()], position="hidden")
    current_path = current_page.url_path or "results"
    streamlit_internals.apply_stylesheet()
    link_bar = st.container(horizontal=True, gap="xsmall", key=streamlit_internals.PAGE_LINKS_KEY)
    run_view.normalize_query_params()
    if not run_store.is_read_only():
        with st.container():
            job_panel.render_job_panel(pages)
    if current_path in _RUN_PAGES:
        _set_default_run()
    for path, page in pages.items():
        key = streamlit_internals.CURRENT_PAGE_LINK_KEY if path == current_path else None
        with link_bar.container(key=key, width="content"):
            st.page_link(page, query_params=run_view.get_view_query_params())
    with st.container():
        current_page.run()
    if not run_store.is_read_only():
        client_session.set_client_cookie()


def _create_pages() -> dict[str, st.Page]:
    pages = {
        path: st.Page(partial(_render_run_page, render), title=title, icon=icon, url_path=path)
        for path, (title, icon, render) in _RUN_PAGES.items()
    }
    if not run_store.is_read_only():
        pages["new"] = st.Page(
            new_run.render_page, title="New run", icon=":material/add:", url_path="new"
        )
    return pages


def _set_default_run() -> None:
    """Put a run in the URL if it has none, so that a newer run cannot replace the one on screen."""
    run_names = run_store.list_run_names()
    if run_names and not st.query_params.get("run"):
        initial_name = os.environ.get(INITIAL_RUN_ENV_VAR, "")
        st.query_params["run"] = initial_name if initial_name in run_names else run_names[0]


def _render_run_page(render_content: Callable[[str], None]) -> None:
    """Render the run's heading and selector, and call `render_content` with the run's name."""
    run_names = run_store.list_run_names()
    if not run_names:
        _render_welcome_page()
        return
    run_name = st.query_params.get("run", "")
    heading_column, selector_column = st.columns([5, 2], vertical_alignment="center")
    with selector_column.container(horizontal=True, gap="xsmall"):
        labels = {name: run_store.get_run_label(name) for name in run_names}
        set_run = fields.make_query_param_setter("run")
        binding = fields.bind_selectbox("run", labels, run_name, set_run)
        st.selectbox("Run", label_visibility="collapsed", **binding)
        if run_name not in run_names:
            text = f"This store has no run named {run_name}. Choose another run."
            heading_column.warning(escape_markdown(text))
            return
        if not (run_store.is_read_only() or run_store.is_provisional(run_name)):
            _render_edit_menu(run_name)
    try:
        run = run_store.load_run(run_name)
        overview = format_overview(run.report)
        heading_column.header(escape_markdown(run.report.name), anchor=False)
        heading_column.caption(overview if run.scenario else f"{overview}, from a real log")
        render_content(run_name)
    except InputError as error:
        st.error(format_message(error.message))


def _render_edit_menu(run_name: str) -> None:
    with st.popover("Edit", help="Rename or delete this run"):
        title = st.text_input("New name", key=f"title {run_name}")
        is_rename_clicked = st.button("Rename", disabled=not title.strip())
        is_deletion_confirmed = st.checkbox(
            "I want to delete this run permanently", key=f"confirm deletion {run_name}"
        )
        try:
            if is_rename_clicked:
                run_store.load_run(run_name).rename(title)
                st.rerun()
            if st.button("Delete", disabled=not is_deletion_confirmed):
                delete_directory_atomically(run_store.get_directory() / run_name)
                del st.query_params["run"]
                st.rerun()
        except InputError as error:
            st.error(format_message(error.message))


def _render_welcome_page() -> None:
    st.title("Cygnet", anchor=False)
    st.markdown(
        "Estimate how a change to your recommender affects CTR, and how many re-freshes are worth "
        "their cost."
    )
    if run_store.is_read_only():
        st.info("This store contains no runs.")
        return
    has_active_job = any(job.is_active for job in client_session.get_session().jobs)
    if has_active_job or job_panel.list_external_runs():
        st.info(
            "The results will appear here. They open as soon as the first replicate has finished."
        )
    elif st.button("Run a first test", type="primary", help="Simulates the scenario `quick`."):
        job_control.start_job(
            "Running quick", "run", scenario="quick", out=run_store.get_directory()
        )
