"""Store uploaded files in a temporary directory, which is deleted when the dashboard stops."""

import os
import tempfile
from pathlib import Path, PurePath

import streamlit as st

from cygnet.execution.dashboard_server import UPLOAD_DIRECTORY_ENV_VAR

_upload_paths: set[PurePath] = set()


def save_upload(upload_id: str, file_name: str, content: bytes | memoryview) -> Path:
    """Write `content` to `file_name` in a subdirectory named `upload_id`, and return its path."""
    path = Path(_get_upload_directory().name, upload_id).resolve() / Path(file_name).name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    _upload_paths.add(path)
    return path


def is_upload(path: PurePath) -> bool:
    return path in _upload_paths


@st.cache_resource
def _get_upload_directory() -> tempfile.TemporaryDirectory[str]:
    parent_directory = os.environ.get(UPLOAD_DIRECTORY_ENV_VAR)
    return tempfile.TemporaryDirectory(prefix="cygnet-", dir=parent_directory)
