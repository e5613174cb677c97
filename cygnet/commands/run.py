"""`run`: simulate a scenario and store its report."""

from pathlib import Path
from typing import Unpack

from cygnet.execution.workers import ExecutionOptions, Workers
from cygnet.results.run_creation import create_simulated_run
from cygnet.results.runs import Run
from cygnet.store.directories import DEFAULT_STORE_DIRECTORY, StrPath
from scenarios.loader import Overrides, ScenarioSource, load_scenario


def run(
    scenario: ScenarioSource,
    changes: Overrides | None = None,
    *,
    seed: int | None = None,
    replicates: int | None = None,
    log: StrPath | None = None,
    out: StrPath = DEFAULT_STORE_DIRECTORY,
    **options: Unpack[ExecutionOptions],
) -> Run:
    """Train the models that the cache lacks, simulate the experiment, and store the run.

    Args:
        scenario: A bundled name, the path of a YAML file, or the same settings as a mapping.
        changes: New values by dotted key, such as `{"arms.meta.epsilon": 0.2}`.
        seed: Replaces the scenario's seed.
        replicates: The number of seeds that the verdicts span, each with its own training. By
            default the scenario's, which is 3 unless it says otherwise.
        log: A new .csv, .csv.gz or .parquet file for the split test's impressions.
        out: The run store.
        options: The `ExecutionOptions`: `workers`, `scheduler`, `accelerator`, `plugins`,
            `progress` and `provisional`.

    Returns:
        The stored run.

    Raises:
        InputError: The scenario or an argument is invalid, or a file cannot be written.
        WorkerKilledError: A worker process died.
        OutOfMemoryError: An allocation failed.
    """
    resolved = load_scenario(scenario, changes, seed, replicates)
    return create_simulated_run(resolved, Path(out), Workers.start(**options), log)
