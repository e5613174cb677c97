"""`replay`: simulate a stored run's users again."""

from pathlib import Path
from typing import Unpack

from cygnet.execution.workers import ExecutionOptions, Workers
from cygnet.results.run_creation import create_simulated_run
from cygnet.results.runs import Run
from cygnet.store.directories import DEFAULT_STORE_DIRECTORY, StrPath
from cygnet.store.lookup import find_result_directory
from scenarios.loader import Overrides, load_scenario


def replay(
    original: Run | StrPath,
    changes: Overrides | None = None,
    *,
    seed: int | None = None,
    replicates: int | None = None,
    log: StrPath | None = None,
    out: StrPath = DEFAULT_STORE_DIRECTORY,
    **options: Unpack[ExecutionOptions],
) -> Run:
    """Simulate a stored run's scenario again, with `changes`, as a new run.

    Args:
        original: The run, or its path or name as `open_run` takes it.
        changes: As in `run`, and so are the other arguments.

    Returns:
        The new run. Its `report.changes` compares it with the original.

    Raises:
        InputError: `original` is missing, damaged or a real test. `run` lists the other errors.
    """
    if not isinstance(original, Run):
        original = Run.read(find_result_directory(original, out))
    scenario = load_scenario(original.require_scenario("a replay"), changes, seed, replicates)
    return create_simulated_run(scenario, Path(out), Workers.start(**options), log, original)
