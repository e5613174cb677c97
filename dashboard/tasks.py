"""The functions that the job server runs for the dashboard, by name in `TASKS`.

Each takes a job's arguments, and the callbacks `progress` and `provisional`. A task that stores its
result returns the path, and any other returns the result itself.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cygnet
from cygnet.execution.progress import ProgressCallback
from cygnet.execution.workers import Workers
from cygnet.results.model_checks import get_check_path
from cygnet.results.runs import Run
from cygnet.tuning.response_curve import simulate_curves
from scenarios.loader import load_scenario


def _make_storing_task(command: Callable[..., Any]) -> Callable[..., Path]:
    return lambda **arguments: Path(command(**arguments).path)


def _analyze_log(progress: ProgressCallback, provisional: object, **arguments: Any) -> Path:
    progress("Analyzing the log", 0, 1)
    return cygnet.analyze(**arguments).path


def _export_policy(
    run_path: Path, scenario: dict[str, Any], policy: str, epsilon: float, **options: Any
) -> Path:
    """Export `policy` at `epsilon`, which does not have to be one of the run's arms."""
    resolved = load_scenario(scenario)
    arm_name = f"{policy} {epsilon:g}"
    arms = {arm_name: resolved.arm_to_tune.with_policy(policy, epsilon)}
    run = replace(Run.read(run_path), scenario=resolved.model_copy(update={"arms": arms}))
    return cygnet.export(run, arm_name, **options).path


def _simulate_curve(scenario: dict[str, Any], policy: str, store: Path, **options: Any) -> None:
    simulate_curves(load_scenario(scenario), [policy], store, Workers.start(**options))


def _run_model_check(run_path: Path, check_name: str, **options: Any) -> Path:
    run = Run.read(run_path)
    cygnet.check_models(run, check_name, **options)
    return get_check_path(run, check_name)


TASKS: dict[str, Callable[..., object]] = {
    "run": _make_storing_task(cygnet.run),
    "replay": _make_storing_task(cygnet.replay),
    "sweep": _make_storing_task(cygnet.sweep),
    "analyze": _analyze_log,
    "calibrate": cygnet.calibrate,
    "export": _export_policy,
    "curve": _simulate_curve,
    "check": _run_model_check,
}
