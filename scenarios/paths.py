"""Resolve the paths in a scenario's settings, which are relative to the scenario file."""

import os
from pathlib import Path, PureWindowsPath
from typing import Any

from scenarios.latency_samples import read_latency_samples
from scenarios.models import ONNX_PREFIX, SCORES_PREFIX

_WILDCARD = "*"
_USER_NAMED_MAPPING_KEYS = (("arms",), ("network", "classes"))
_LATENCY_SAMPLES_KEY = ("network", "classes", _WILDCARD, "samples")
_PATH_PREFIX_BY_KEY = {
    ("learned", "folder"): "",
    ("arms", _WILDCARD, "cloud"): SCORES_PREFIX,
    ("arms", _WILDCARD, "device"): ONNX_PREFIX,
    ("arms", _WILDCARD, "bundle"): "",
    _LATENCY_SAMPLES_KEY: "",
}


def resolve_file_settings(node: Any, base_directory: Path, key_parts: tuple[str, ...] = ()) -> Any:
    """Return a copy of `node` with absolute paths, and with latency sample files read in.

    Relative paths start from `base_directory`, and `key_parts` locates `node` in the scenario.
    Malformed values are returned unchanged, for the schema to reject.
    """
    if isinstance(node, dict):
        has_user_named_keys = key_parts in _USER_NAMED_MAPPING_KEYS
        return {
            key: resolve_file_settings(
                child, base_directory, (*key_parts, _WILDCARD if has_user_named_keys else key)
            )
            for key, child in node.items()
        }
    prefix = _PATH_PREFIX_BY_KEY.get(key_parts)
    text = os.fspath(node) if isinstance(node, os.PathLike) else node
    if prefix is None or not (isinstance(text, str) and text.startswith(prefix) and text != prefix):
        return node
    path = os.path.expanduser(text.removeprefix(prefix).strip())  # noqa: PTH111
    # A stored scenario may hold an absolute path from another operating system.
    if not (path.startswith("/") or PureWindowsPath(path).is_absolute()):
        path = str(base_directory.absolute() / path)
    if key_parts == _LATENCY_SAMPLES_KEY:
        return read_latency_samples(Path(path))
    return prefix + path
