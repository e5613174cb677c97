"""`diagnose`: check the uplift models of a scenario's controllers."""

from typing import Unpack

from cygnet.evaluation.uplift_diagnostics import diagnose_controllers
from cygnet.execution.workers import ExecutionOptions, Workers
from cygnet.results.diagnosis import DiagnosisResult
from scenarios.loader import Overrides, ScenarioSource, load_scenario


def diagnose(
    scenario: ScenarioSource,
    changes: Overrides | None = None,
    *,
    seed: int | None = None,
    **options: Unpack[ExecutionOptions],
) -> DiagnosisResult:
    """Check the uplift predictions of `meta` and `paced` on users that they were not trained on.

    Args:
        scenario: A bundled name, the path of a YAML file, or the same settings as a mapping.
        changes: New values by dotted key, as in `run`.
        seed: Replaces the scenario's seed.
        options: The execution options, as in `run`.

    Returns:
        For each controller, the Qini curve, its area, and the predicted and the true uplift by
        quintile.

    Raises:
        InputError: The scenario or an argument is invalid.
        WorkerKilledError: A worker process died.
        OutOfMemoryError: An allocation failed.
    """
    resolved = load_scenario(scenario, changes, seed)
    return DiagnosisResult.from_report(diagnose_controllers(resolved, Workers.start(**options)))
