"""The checks of a run's models. Each is slow, so its result is stored in the run's directory."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cygnet.analysis.reports.precision import PrecisionComparison
from cygnet.display.text import add_text
from cygnet.evaluation.precision import compare_precision
from cygnet.evaluation.scenario_comparison import compare_models_on_scenario
from cygnet.evaluation.uplift_diagnostics import diagnose_controllers
from cygnet.execution.workers import Workers
from cygnet.results.diagnosis import DiagnosisResult
from cygnet.results.evaluation import EvaluationResult
from cygnet.results.runs import Run
from cygnet.stats.estimates import ResultModel
from cygnet.store.model_checks import get_check_file, read_check, write_check
from scenarios.loader import load_scenario
from scenarios.schema import Scenario


class ModelCheck(NamedTuple):
    """The class that users get for a check, and the function that computes its fields."""

    result_class: type[ResultModel]
    compute_report: Callable[[Scenario, Workers], ResultModel]


MODEL_CHECKS = {
    "auc": ModelCheck(EvaluationResult, compare_models_on_scenario),
    "precision": ModelCheck(PrecisionComparison, compare_precision),
    "uplift": ModelCheck(DiagnosisResult, diagnose_controllers),
}


def list_applicable_checks(scenario: Scenario) -> list[str]:
    """Return the names of the checks whose models an arm of `scenario` uses."""
    policies = [arm.policy_spec for arm in scenario.arms.values()]
    names = ["auc"]
    if any(policy.has_reranker for policy in policies):
        names.append("precision")
    if any(policy.is_trained for policy in policies):
        names.append("uplift")
    return names


def get_check_path(run: Run, name: str) -> Path:
    return get_check_file(run.path, name)


def load_check_result(run: Run, name: str) -> ResultModel | None:
    """Return the stored result of the check `name`, or None if it is missing or damaged."""
    result = read_check(run.path, name, MODEL_CHECKS[name].result_class)
    return None if result is None else add_text(result)


def create_check_result(run: Run, name: str, scenario: Scenario, workers: Workers) -> ResultModel:
    """Compute the check `name` for the `scenario` of `run`, and store the result with the run."""
    check = MODEL_CHECKS[name]
    report = check.compute_report(load_scenario(scenario), workers)
    result = check.result_class(**vars(add_text(report)))
    write_check(run.path, name, result)
    return result
