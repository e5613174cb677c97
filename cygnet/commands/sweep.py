"""`sweep`: simulate the ε frontier, or vary one setting."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

from cygnet.execution.workers import ExecutionOptions, Workers
from cygnet.results.sensitivity import SensitivityResult
from cygnet.results.sweep_creation import create_sweep
from cygnet.results.sweeps import Sweep
from cygnet.store.directories import DEFAULT_STORE_DIRECTORY, StrPath
from cygnet.store.lookup import SWEEPS_DIRECTORY
from cygnet.tuning.sensitivity import run_sensitivity_analysis
from cygnet.tuning.sweep_arms import (
    DEFAULT_SWEEP_EPSILONS,
    DEFAULT_SWEEP_POLICIES,
    build_sweep_arms,
)
from scenarios.errors import InputError
from scenarios.loader import Overrides, ScenarioSource, load_scenario
from scenarios.messages import Parameter
from scenarios.policies import POLICY_SPECS


def sweep(
    scenario: ScenarioSource,
    changes: Overrides | None = None,
    *,
    epsilons: Sequence[float | str] | None = None,
    policies: Sequence[str] | None = None,
    vary: Mapping[str, Sequence[object]] | None = None,
    max_p99_ms: float | None = None,
    seed: int | None = None,
    replicates: int | None = None,
    out: StrPath = DEFAULT_STORE_DIRECTORY,
    **options: Unpack[ExecutionOptions],
) -> Sweep | SensitivityResult:
    """Compute the gain and the cost of each policy at each ε, recommend one, and store the sweep.

    The cloud model is that of the last arm with a budget, or else that of the last arm.

    Args:
        scenario: A bundled name, the path of a YAML file, or the same settings as a mapping.
        changes: New values by dotted key, as for `run`.
        epsilons: The re-fresh budgets to simulate in full, such as `[0.05, "10%"]`. By default all
            from 0 to 1 are estimated from a response curve, and the recommended one is simulated.
        policies: The policies to sweep. By default `["paced"]`.
        vary: One dotted key and its values, such as `{"behaviour.intent": [1, 2, 4]}`. The
            scenario's own arms are then simulated at each value, instead of the ε frontier.
        max_p99_ms: Replaces the setting `fleet.max_p99_ms`.
        seed: Replaces the scenario's seed.
        replicates: Replaces the scenario's number of replicates.
        out: The run store. The sweep is stored in its directory `sweeps`.
        options: The execution options, as for `run`.

    Returns:
        The stored sweep. With `vary`, a `SensitivityResult`, which is not stored.

    Raises:
        InputError: The scenario or an argument is invalid, or a file cannot be written.
        WorkerKilledError: A worker process died.
        OutOfMemoryError: An allocation failed.
    """
    changes = dict(changes or {})
    if max_p99_ms is not None:
        changes["fleet.max_p99_ms"] = max_p99_ms
    resolved = load_scenario(scenario, changes, seed, replicates)
    if vary is not None:
        _validate_vary(vary, has_frontier_arguments=bool(epsilons or policies))
        ((key, values),) = vary.items()
        report = run_sensitivity_analysis(resolved, key, values, Workers.start(**options))
        return SensitivityResult.from_report(report)

    if policies is None:
        policies = DEFAULT_SWEEP_POLICIES
    arms = build_sweep_arms(
        resolved, DEFAULT_SWEEP_EPSILONS if epsilons is None else epsilons, policies
    )
    # A plug-in policy may react to the fleet in ways that a response curve does not capture.
    use_curves = epsilons is None and all(policy in POLICY_SPECS for policy in policies)
    return create_sweep(
        resolved.model_copy(update={"arms": arms}),
        Path(out, SWEEPS_DIRECTORY),
        Workers.start(**options),
        use_curves,
    )


def _validate_vary(vary: Mapping[str, Sequence[object]], has_frontier_arguments: bool) -> None:
    if has_frontier_arguments:
        raise InputError(
            t"cannot be combined with {Parameter('epsilons')} or {Parameter('policies')}.", "vary"
        )
    if len(vary) != 1:
        raise InputError(t"expected one key, got {len(vary)}.", "vary")
