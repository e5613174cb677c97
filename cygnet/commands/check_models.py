"""`check_models`: compute or load the offline checks of a run's models."""

from typing import Unpack

from cygnet.execution.workers import ExecutionOptions, Workers
from cygnet.results.model_checks import (
    MODEL_CHECKS,
    create_check_result,
    list_applicable_checks,
    load_check_result,
)
from cygnet.results.runs import Run
from cygnet.stats.estimates import ResultModel
from scenarios.errors import InputError, format_suggestion


def check_models(
    run: Run, *names: str, **options: Unpack[ExecutionOptions]
) -> dict[str, ResultModel]:
    """Return the checks that the dashboard's Models page shows.

    A check is computed once, stored in the run's directory, and loaded from there afterwards.

    Args:
        run: A simulated run.
        names: Any of "auc", "precision" and "uplift". By default, all that apply to the run.
        options: The execution options, as in `run`.

    Returns:
        By name: the result of `evaluate` for "auc", a `PrecisionComparison` of the device model's
        int8 and fp32 files for "precision", and the result of `diagnose` for "uplift".

    Raises:
        InputError: `run` is a real test, a name is unknown, or a result cannot be written.
        WorkerKilledError: A worker process died.
        OutOfMemoryError: An allocation failed.
    """
    scenario = run.require_scenario("a check of its models")
    for name in names:
        if name not in MODEL_CHECKS:
            raise InputError(
                t"unknown check {name!r}. {format_suggestion(name, MODEL_CHECKS)}",
                parameter="names",
            )
    results = {}
    for name in names or list_applicable_checks(scenario):
        result = load_check_result(run, name)
        if result is None:
            result = create_check_result(run, name, scenario, Workers.start(**options))
        results[name] = result
    return results
