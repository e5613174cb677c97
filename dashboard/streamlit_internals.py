"""Every use of Streamlit's undocumented modules and page markup. Check these on each upgrade."""

import time
from pathlib import Path
from typing import override

import streamlit as st
from streamlit import net_util
from streamlit.runtime import media_file_manager
from streamlit.runtime.media_file_storage import MediaFileKind
from streamlit.web import cli

PAGE_LINKS_KEY = "page-links"
CURRENT_PAGE_LINK_KEY = "current-page-link"
_MIN_DOWNLOAD_LIFETIME_S = 60

_STYLESHEET = """<style>
[data-testid=stMainBlockContainer] {padding: 0.8rem clamp(1rem, 3vw, 2.5rem) 3rem}
[data-testid=stHeader] {background: none; pointer-events: none}
[data-testid=stHeader] * {pointer-events: none}
[data-testid=stHeader] button {pointer-events: auto}
[data-testid=stElementContainer]:has(script) {display: none}
.st-key-page-links {padding-right: 2rem}
.st-key-current-page-link a {background: #8883; font-weight: 600}
</style>"""


def run_streamlit(script_path: Path, options: list[str]) -> None:
    """Execute `streamlit run` in this process."""
    cli.main(["run", str(script_path), *options], prog_name="streamlit")


def disable_ip_lookup() -> None:
    """Stop Streamlit from asking a server on the internet for this machine's IP address.

    It would do so to check the origin of a cross-origin WebSocket connection.
    """
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]


class _RetainedFileMetadata(media_file_manager.MediaFileMetadata):
    """The metadata of a file that cannot be deleted until `_MIN_DOWNLOAD_LIFETIME_S` has passed."""

    def __init__(self, kind: MediaFileKind = MediaFileKind.MEDIA) -> None:
        super().__init__(kind)
        self._creation_time_s = time.monotonic()

    @override
    def mark_for_delete(self) -> None:
        if time.monotonic() - self._creation_time_s >= _MIN_DOWNLOAD_LIFETIME_S:
            super().mark_for_delete()


def retain_downloads() -> None:
    """Keep a file that a download button generates until the browser has had time to fetch it.

    Streamlit deletes such a file after any two script runs in any session, and every open tab runs
    a fragment once a second.
    """
    media_file_manager.MediaFileMetadata = _RetainedFileMetadata  # type: ignore[misc]


def apply_stylesheet() -> None:
    """Make room for the page links where Streamlit's header is, and highlight the current one."""
    st.html(_STYLESHEET)
