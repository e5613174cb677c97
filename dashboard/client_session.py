"""The state of one browser, which a cookie identifies, so that jobs and drafts survive a reload."""

import copy
import re
import secrets
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from cygnet.execution.jobs import Job

_COOKIE_NAME = "cygnet_client_id"
_MAX_SESSION_COUNT = 1_000


@dataclass
class ClientSession:
    """The state that all tabs of one browser share.

    Attributes:
        client_id: The cookie's value.
        jobs: The jobs that the user started and has not dismissed.
        cancelled_job_keys: The deduplication keys of cancelled jobs, which pages do not restart.
        draft: The form input of the tab that changed a form last.
    """

    client_id: str
    jobs: list[Job] = field(default_factory=list)
    cancelled_job_keys: set[str] = field(default_factory=set)
    draft: dict[str, Any] = field(default_factory=dict)


def set_client_cookie() -> None:
    """Store the client id in the browser, unless its cookie already has that value."""
    client_id = get_session().client_id
    if client_id != st.context.cookies.get(_COOKIE_NAME):
        script = f"document.cookie = '{_COOKIE_NAME}={client_id}; path=/; SameSite=Strict'"
        st.html(f"<script>{script}</script>", unsafe_allow_javascript=True)


def get_session() -> ClientSession:
    """Return this browser's session, which is new if the cookie is missing or malformed."""
    if "client_session" not in st.session_state:
        match = re.fullmatch(r"[0-9a-f]{32}", str(st.context.cookies.get(_COOKIE_NAME)))
        client_id = match[0] if match else secrets.token_hex(16)
        st.session_state["client_session"] = _get_or_create_session(client_id)
    session: ClientSession = st.session_state["client_session"]
    return session


def get_draft() -> dict[str, Any]:
    """Return this tab's form input. A new tab starts with a copy of the browser's latest."""
    draft: dict[str, Any] = st.session_state.setdefault("draft", copy.copy(get_session().draft))
    return draft


def update_draft(changes: dict[str, Any]) -> None:
    """Update this tab's draft, and make it the one that new tabs start with."""
    get_draft().update(changes)
    get_session().draft = get_draft()


@st.cache_resource(max_entries=_MAX_SESSION_COUNT, show_spinner=False)
def _get_or_create_session(client_id: str) -> ClientSession:
    return ClientSession(client_id)
