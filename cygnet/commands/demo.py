"""`demo`: the dashboard, with a first run in it."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from cygnet.execution.dashboard_server import INITIAL_RUN_ENV_VAR, launch_dashboard_server
from cygnet.execution.workers import ExecutionOptions, Workers
from cygnet.results.model_checks import (
    create_check_result,
    list_applicable_checks,
    load_check_result,
)
from cygnet.results.run_creation import create_simulated_run
from cygnet.results.runs import Run
from cygnet.results.sweep_creation import create_sweep
from cygnet.results.sweeps import find_matching_sweeps
from cygnet.store.directories import DEFAULT_STORE_DIRECTORY, StrPath
from cygnet.store.lookup import SWEEPS_DIRECTORY, list_run_directories
from cygnet.store.runs import RunDirectory
from cygnet.tuning.sweep_arms import (
    DEFAULT_SWEEP_EPSILONS,
    DEFAULT_SWEEP_POLICIES,
    build_sweep_arms,
)
from scenarios.errors import CygnetError, InputError
from scenarios.loader import load_scenario
from scenarios.schema import Scenario


def demo(
    *,
    port: int | None = None,
    out: StrPath = DEFAULT_STORE_DIRECTORY,
    **options: Unpack[ExecutionOptions],
) -> None:
    """Serve the dashboard until interrupted, and compute what its pages show for `launch`.

    A run, a sweep or a model check that the store already holds is not computed again.

    Args:
        port: By default, the first free port from 8501.
        out: The run store.
        options: As in `run`.

    Raises:
        InputError: `port` is not available, or the dashboard stops. `run` lists the other errors.
    """
    scenario = load_scenario("launch")
    stored_path = _find_current_run(scenario, out)
    variables = {INITIAL_RUN_ENV_VAR: stored_path.name} if stored_path else {}
    with launch_dashboard_server(port, out, variables) as server:
        workers = Workers.start(**options)
        if stored_path:
            run = Run.read(stored_path)
        else:
            run = create_simulated_run(scenario, Path(out), workers, None)
            print(f"Stored {run.path}. Preparing the pages Budget and Models.")
        try:
            _prepare_pages(run, scenario, workers)
            print("All pages are ready. Ctrl-C stops the dashboard.")
        except CygnetError as error:  # Each page computes what it lacks when it is opened.
            print(f"The pages could not be prepared. {error}", file=sys.stderr)
        server.wait()


def _prepare_pages(run: Run, scenario: Scenario, workers: Workers) -> None:
    """Compute Budget's first sweep and the checks of Models, unless they are stored."""
    store = run.path.parent
    arms = build_sweep_arms(scenario, DEFAULT_SWEEP_EPSILONS, DEFAULT_SWEEP_POLICIES)
    sweep_scenario = scenario.model_copy(update={"arms": arms})
    if not any(
        not sweep.manifest.is_stale and arms.keys() <= sweep.scenario.arms.keys()
        for sweep in find_matching_sweeps(scenario, store)
    ):
        sweep_workers = workers.with_stage_prefix("Budget")
        create_sweep(sweep_scenario, store / SWEEPS_DIRECTORY, sweep_workers, use_curves=True)
    for name in list_applicable_checks(scenario):
        if load_check_result(run, name) is None:
            create_check_result(run, name, scenario, workers.with_stage_prefix("Models"))


def _find_current_run(scenario: Scenario, out: StrPath) -> Path | None:
    """Return the newest intact run of `scenario` that this version of the code produced."""
    for path in list_run_directories(out):
        with suppress(InputError):
            directory = RunDirectory(path)
            is_current = directory.scenario == scenario and not directory.manifest.is_stale
            if is_current and directory.read_report() and directory.experiment:
                return path
    return None
