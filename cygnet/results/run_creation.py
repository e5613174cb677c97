"""Simulate a scenario into a stored `Run`, for both `run` and `replay`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import pandas as pd

from cygnet.analysis.comparison import compare_runs
from cygnet.analysis.report_builder import build_report
from cygnet.analysis.reports.run import Report
from cygnet.display.text.runs import describe_provisional_run
from cygnet.execution.progress import publish_status
from cygnet.execution.workers import Workers
from cygnet.ingestion.log_writer import LogWriter, build_impression_log
from cygnet.pipeline.replicate import SimulationResult
from cygnet.pipeline.simulation import simulate_scenario
from cygnet.pipeline.swan_tables import build_swan_tables
from cygnet.results.runs import Run
from cygnet.store.directories import (
    StrPath,
    create_file_atomically,
    ensure_writable,
    find_unused_path,
)
from cygnet.store.manifest import Manifest, ResultKind
from cygnet.tuning.sensitivity import add_robustness_checks
from scenarios.errors import InputError
from scenarios.schema import Scenario
from sim.world import World

_LOG_SUFFIXES = (".csv", ".csv.gz", ".parquet")


def create_simulated_run(
    scenario: Scenario,
    store: Path,
    workers: Workers,
    log_path: StrPath | None,
    original: Run | None = None,
) -> Run:
    """Simulate, analyze and store. With `original`, the report also says what changed.

    Until the last replicate has finished, the dashboard can open a provisional run of the others.
    """
    ensure_writable(store)
    manifest = Manifest.create(ResultKind.SIMULATION, scenario)
    world = World.build(scenario.list_replicates()[0])
    run_name = find_unused_path(store, manifest.make_directory_name(scenario.name)).name
    extra_tables: dict[str, pd.DataFrame] = {}

    def create_run(directory: Path, result: SimulationResult, report: Report) -> Run:
        if not extra_tables:  # They are from the first replicate, so all stages share them.
            extra_tables["traces"] = build_impression_log(world, result.traces, is_trace=True)
            extra_tables.update(build_swan_tables(world, result.artifacts.models))
        return Run.create(directory, manifest, result.experiment_data, report, extra_tables)

    with (
        nullcontext() if log_path is None else _open_log(world, Path(log_path)) as log_writer,
        publish_status(store, scenario.name, run_name) as status_file,
    ):
        workers = replace(workers, progress=status_file.wrap_progress_callback(workers.progress))

        def publish_provisional_run(result: SimulationResult) -> None:
            report = build_report(result.experiment_data, scenario.control)
            if workers.on_provisional and report.treatment_arms:
                workers.on_provisional(describe_provisional_run(report, scenario.replicates))
            with suppress(InputError, OSError):  # Only a failure to store the final run matters.
                status_file.provisional_store.mkdir(exist_ok=True)
                run = create_run(status_file.provisional_store, result, report)
                status_file.set_provisional_run(run.path)

        simulate = partial(
            simulate_scenario,
            scenario,
            workers,
            log_writer=log_writer,
            on_provisional=publish_provisional_run,
        )
        # The report needs tea-tasting, whose import takes a second.
        result, _ = workers.run_pair(simulate, partial(import_module, "tea_tasting"))
        experiment = result.experiment_data
        report = build_report(experiment, scenario.control)
        report = add_robustness_checks(report, experiment, scenario, workers)
        if original:
            changes = compare_runs(
                str(original.path),
                (original.report, report),
                (original.trial, experiment),
                original.manifest.iter_differences(manifest),
            )
            report = report.model_copy(update={"changes": changes})
        return create_run(store, result, report)


@contextmanager
def _open_log(world: World, path: Path) -> Iterator[LogWriter]:
    if not path.name.endswith(_LOG_SUFFIXES):
        raise InputError(t"{path} must end in one of {', '.join(_LOG_SUFFIXES)}.", "log")
    with (
        create_file_atomically(path) as temporary,
        closing(LogWriter(world, path, temporary)) as writer,
    ):
        yield writer
