"""Find runs and sweeps in a store by name."""

import re
from collections.abc import Iterator
from pathlib import Path

from cygnet.store.directories import DEFAULT_STORE_DIRECTORY, StrPath
from scenarios.errors import InputError, format_suggestion

SWEEPS_DIRECTORY = "sweeps"
_MAX_SUGGESTIONS = 20


def find_result_directory(name: StrPath, out: StrPath, prefer_sweep: bool = False) -> Path:
    """Return the directory of a run or a sweep.

    Args:
        name: A path, a directory name in the store, or a scenario's name for its newest result.
        out: The run store.
        prefer_sweep: Whether a sweep wins over a run of the same name.
    """
    stores = [Path(out), Path(out, SWEEPS_DIRECTORY)]
    for path in _iter_candidates(name, stores[::-1] if prefer_sweep else stores):
        if (path / "manifest.json").is_file():
            return path
    names = list(dict.fromkeys(map(_get_scenario_name, list_run_directories(out))))
    hint = "`cygnet run` creates one."
    if names:
        hint = format_suggestion(Path(name).stem, names[:_MAX_SUGGESTIONS])
    raise InputError(f"{name}: no such run in {out}. {hint}")


def list_run_directories(out: StrPath = DEFAULT_STORE_DIRECTORY) -> list[Path]:
    """Return the directories of the stored results, newest first."""
    manifests = Path(out).glob("[!.]*/manifest.json")
    return [path.parent for path in sorted(manifests, key=lambda path: -path.stat().st_mtime_ns)]


def _iter_candidates(name: StrPath, stores: list[Path]) -> Iterator[Path]:
    yield Path(name)
    for store in stores:
        yield store / name
        for path in list_run_directories(store):
            if _get_scenario_name(path) == str(name):
                yield path


def _get_scenario_name(directory: Path) -> str:
    """Strip the fingerprint and the counter from a name such as `launch-3fa2-2`."""
    return re.sub(r"-[0-9a-f]{4}(-\d{1,3})?$", "", directory.name)
