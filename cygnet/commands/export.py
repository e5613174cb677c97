"""`export`: write the files that an arm's phones and gateway need."""

from collections.abc import Iterator
from pathlib import Path
from typing import Unpack

from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.tuning import TuningNotice
from cygnet.analysis.reports.export import ExportReport
from cygnet.analysis.reports.sweep import SweepPoint
from cygnet.deployment.exporter import build_arm_bundle, get_exportable_arm, write_bundle
from cygnet.execution.workers import ExecutionOptions, Workers
from cygnet.results.export import ExportResult
from cygnet.results.runs import Run
from cygnet.results.sweeps import Sweep
from cygnet.store.directories import DEFAULT_STORE_DIRECTORY, StrPath, ensure_writable, make_slug
from cygnet.store.lookup import find_result_directory
from cygnet.store.manifest import is_sweep_directory
from cygnet.tuning.frontier import simulate_frontier
from cygnet.tuning.sweep_arms import BASELINE_ARM_NAME, format_arm_name
from scenarios.errors import InputError
from scenarios.loader import load_scenario
from scenarios.messages import Parameter
from scenarios.schema import Scenario

_EXPORTED_ARM_NAME = "shipped"


def export(
    run: Run | Sweep | StrPath,
    arm: str | None = None,
    *,
    best_fleet: bool = False,
    out: StrPath = DEFAULT_STORE_DIRECTORY,
    **options: Unpack[ExecutionOptions],
) -> ExportResult:
    """Write the files for phones and the gateway to a new directory under `exports` in the store.

    Args:
        run: A run or a sweep, or its name or directory. A sweep's recommendation is exported.
        arm: The arm to export. A run needs it, and a sweep does not accept it.
        best_fleet: Export a sweep's best combination of ε and fleet, instead of its recommendation
            for the scenario's fleet.
        out: The run store.
        options: The execution options, as for `run`.

    Returns:
        The bundle's directory, and a simulated full rollout of the exported policy.

    Raises:
        InputError: The arm does not exist or cannot be exported, the sweep recommends nothing, one
            of the arm's model files has changed, or the bundle cannot be written.
        WorkerKilledError: A worker process died.
        OutOfMemoryError: An allocation failed.
    """
    if not isinstance(run, Run | Sweep):
        path = find_result_directory(run, out, prefer_sweep=arm is None)
        run = Sweep.read(path) if is_sweep_directory(path) else Run.read(path)
    if isinstance(run, Sweep):
        scenario, arm_name = _select_sweep_arm(run, arm, best_fleet)
    else:
        scenario, arm_name = _select_run_arm(run, arm, best_fleet)
    exported_arm = get_exportable_arm(run.path, run.manifest, scenario, arm_name)
    store = Path(out, "exports")
    ensure_writable(store)

    arms = {BASELINE_ARM_NAME: exported_arm.with_policy("device"), _EXPORTED_ARM_NAME: exported_arm}
    scenario = scenario.list_replicates()[0].model_copy(update={"arms": arms, "order_value": None})
    workers = Workers.start(**options)
    (simulated,) = simulate_frontier(scenario, workers).points
    files, threshold = build_arm_bundle(scenario, _EXPORTED_ARM_NAME, simulated, workers)
    report = ExportReport(
        path=write_bundle(store, f"{run.path.name}-{make_slug(arm_name)}", files),
        threshold=threshold,
        simulated=simulated,
        notices=[*run.manifest.staleness_notices, *_iter_warnings(simulated)],
    )
    return ExportResult.from_report(report)


def _select_run_arm(run: Run, arm: str | None, best_fleet: bool) -> tuple[Scenario, str]:
    """Return the scenario of `run`, and the name of the arm to export."""
    scenario = run.require_scenario("export")
    hint = t"Set {Parameter('arm')} to one of: {', '.join(scenario.arms)}."
    if best_fleet:
        raise InputError(t"needs a sweep, but {run.path} is a run. {hint}", "best_fleet")
    if arm is None:
        raise InputError(t"{run.path}: is a run, so the export needs an arm. {hint}")
    return scenario, arm


def _select_sweep_arm(sweep: Sweep, arm: str | None, best_fleet: bool) -> tuple[Scenario, str]:
    """Return the scenario on the recommended fleet, and the name of the recommended arm."""
    if arm is not None:
        raise InputError(
            t"{sweep.path}: is a sweep, whose recommendation is exported. "
            t"Remove {Parameter('arm')}."
        )
    scenario = sweep.scenario
    policy, epsilon = sweep.recommended.policy, sweep.recommended.epsilon
    if best_fleet:
        option = sweep.recommended.best_fleet
        if option is None:
            raise InputError(
                t"{sweep.path}: has no best fleet. "
                t"Sweep again with {Parameter('changes', {'order_value': 'AMOUNT'})}."
            )
        scenario = load_scenario(scenario, {"fleet.gpus": option.gpus})
        policy, epsilon = option.policy, option.epsilon
    if policy is None:
        raise InputError(t"{sweep.path}: recommends nothing. {sweep.recommended.reason}")
    return scenario, BASELINE_ARM_NAME if policy == "device" else format_arm_name(policy, epsilon)


def _iter_warnings(simulated: SweepPoint) -> Iterator[Notice]:
    if simulated.gain.sign < 0 or simulated.ctr_gain.sign < 0:
        yield create_notice(TuningNotice.EXPORT_WORSE_THAN_BASELINE)
    if not simulated.within_limits:
        yield create_notice(TuningNotice.EXPORT_EXCEEDS_LIMITS)
