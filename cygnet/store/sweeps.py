"""Read the directory of a sweep."""

from pathlib import Path

from cygnet.analysis.reports.sweep import SweepReport
from cygnet.store.manifest import (
    Manifest,
    ResultKind,
    read_json,
    read_manifest,
    read_stored_scenario,
    translate_read_errors,
)
from cygnet.store.migrations.sweeps import migrate_sweep_summary
from scenarios.errors import InputError
from scenarios.schema import Scenario


def read_sweep_directory(path: Path) -> tuple[Manifest, Scenario, SweepReport]:
    """Read a sweep of any format as the current one."""
    manifest = read_manifest(path)
    if manifest.kind != ResultKind.SWEEP:
        raise InputError(t"{path}: expected a sweep directory, found a run.")
    scenario = read_stored_scenario(path, manifest)
    with translate_read_errors(path, manifest.kind):
        summary = migrate_sweep_summary(manifest.format, read_json(path / "summary.json"))
        return manifest, scenario, SweepReport.model_validate(summary)
