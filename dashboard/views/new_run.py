"""The New run page: simulate a scenario, analyze a real test, or fit a world to a log."""

import streamlit as st

from dashboard import client_session, fields
from dashboard.text import format_message
from dashboard.views.forms import calibration, experiment_log, scenario
from scenarios.errors import InputError

# The label and render function of each form, by the value of the query parameter `task`.
_FORMS = {
    "scenario": ("Simulate a scenario", scenario.render_form),
    "test": ("Analyze a real test", experiment_log.render_form),
    "traffic": ("Replay my own traffic", calibration.render_form),
}


def render_page() -> None:
    st.header("New run", anchor=False)
    labels = {name: label for name, (label, _) in _FORMS.items()}
    draft = client_session.get_draft()
    form_name = fields.get_url_option("task", labels) or draft.get("task", "scenario")
    draft["task"] = form_name
    st.segmented_control(
        "Kind of run",
        list(labels),
        format_func=labels.__getitem__,
        required=True,
        label_visibility="collapsed",
        **fields.bind_query_param("task", form_name, "default"),
    )
    _, render_form = _FORMS[form_name]
    try:
        render_form()
    except InputError as error:
        st.error(format_message(error.message))
