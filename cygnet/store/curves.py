"""Write and read the response curves of a store.

A curve can always be simulated again, so its file has no format version and no migration.
"""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from cygnet.analysis.reports.curve import ResponseCurve
from cygnet.store.directories import UNWRITABLE_STORE_HINT, allocate_temporary_path
from cygnet.store.manifest import Manifest, compute_fingerprint
from scenarios.errors import translate_write_errors
from scenarios.schema import Scenario

_CURVES_DIRECTORY = "curves"


class StoredCurve(BaseModel):
    """The content of a curve's file. `manifest` identifies the code and the files that it used."""

    manifest: Manifest
    curve: ResponseCurve

    @property
    def is_current(self) -> bool:
        """Whether simulating it again would give the same curve."""
        manifest = self.manifest
        return not manifest.is_stale and not manifest.find_changed_files(list(manifest.files))


def read_curve(sweep_store: Path, curve_scenario: Scenario) -> StoredCurve | None:
    """Return the curve of `curve_scenario`, or None if its file is missing or damaged."""
    path = _get_curve_path(sweep_store, compute_fingerprint(curve_scenario))
    with suppress(OSError, ValueError):
        return _parse_curve_file(path, path.stat().st_mtime_ns)
    return None


def write_curve(sweep_store: Path, stored: StoredCurve) -> None:
    """Store a curve atomically, in place of any earlier curve of the same scenario."""
    path = _get_curve_path(sweep_store, stored.manifest.fingerprint)
    with (
        translate_write_errors(sweep_store, UNWRITABLE_STORE_HINT),
        allocate_temporary_path(sweep_store) as temporary,
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_text(stored.model_dump_json(), "utf-8")
        temporary.replace(path)


def _get_curve_path(sweep_store: Path, fingerprint: str) -> Path:
    return sweep_store / _CURVES_DIRECTORY / f"{fingerprint[:24]}.json"


@lru_cache(maxsize=32)
def _parse_curve_file(path: Path, modified_ns: int) -> StoredCurve:
    """`modified_ns` only invalidates the cache."""
    return StoredCurve.model_validate_json(path.read_bytes())
