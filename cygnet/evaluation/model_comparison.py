"""Select the cloud models to compare, evaluate them in each replicate, and build the report."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.evaluation import EvaluationNotice
from cygnet.analysis.reports.evaluation import EvaluationReport
from cygnet.evaluation.model_metrics import EvaluationLabels, ModelMetrics, build_model_report
from cygnet.execution.workers import Workers
from scenarios.errors import InputError, format_suggestion
from scenarios.models import PLUGIN_PREFIX, TRAINED_RANKERS, UNTRAINED_RANKERS, RankerSettings
from scenarios.schema import Scenario


class ReplicateEvaluation(NamedTuple):
    """Every model's metrics in one replicate, and the test rows that they are from."""

    metrics_by_model: dict[str, ModelMetrics]
    labels: EvaluationLabels
    cold_scene_names: list[str]


type ReplicateEvaluator = Callable[
    [Scenario, Mapping[str, RankerSettings], Workers], ReplicateEvaluation
]


def compare_models(
    scenario: Scenario,
    model_names: Sequence[str],
    workers: Workers,
    evaluate_replicate: ReplicateEvaluator,
    input_notices: Sequence[Notice] = (),
) -> EvaluationReport:
    """Evaluate the models in each replicate of `scenario`. The first model is the baseline.

    Args:
        scenario: Supplies the arms, the seed and the number of replicates.
        model_names: Names of models or of arms, or ["all"]. If empty, the models of all arms.
        workers: Where to run the tasks.
        evaluate_replicate: Trains and scores the models for one replicate's scenario.
        input_notices: Warnings about the input, to include in the report.
    """
    if model_names:
        rankers = _resolve_model_names(scenario, model_names)
    else:
        rankers = _collect_arm_rankers(scenario)
    evaluations = workers.map_replicates(
        scenario,
        lambda replicate, replicate_workers: evaluate_replicate(
            replicate, rankers, replicate_workers
        ),
    )
    metrics_by_model = {
        name: [evaluation.metrics_by_model[name] for evaluation in evaluations] for name in rankers
    }
    baseline_metrics = next(iter(metrics_by_model.values()))
    _, labels, cold_scene_names = evaluations[0]
    notices = list(input_notices)
    if not cold_scene_names:
        notices.append(create_notice(EvaluationNotice.NO_COLD_TEST_SCENES))
    return EvaluationReport(
        name=scenario.name,
        device=workers.accelerator,
        replicates=len(evaluations),
        test_rows=len(labels),
        cold_rows=int(np.sum(labels.is_cold)),
        cold_scenes=cold_scene_names,
        notices=notices,
        models={
            name: build_model_report(
                _get_model_label(scenario, name, ranker), metrics_by_model[name], baseline_metrics
            )
            for name, ranker in rankers.items()
        },
    )


def _resolve_model_names(scenario: Scenario, names: Sequence[str]) -> dict[str, RankerSettings]:
    """Return the settings of each name. An arm's name takes precedence over a model's."""
    built_in_names = (*TRAINED_RANKERS, *UNTRAINED_RANKERS)
    rankers: dict[str, RankerSettings] = {}
    for name in TRAINED_RANKERS if list(names) == ["all"] else names:
        if name in scenario.arms:
            rankers[name] = scenario.arms[name].ranker_settings
        elif name in built_in_names or name.startswith(PLUGIN_PREFIX):
            rankers[name] = RankerSettings.model_construct(name=name)
        else:
            suggestion = format_suggestion(name, dict.fromkeys([*built_in_names, *scenario.arms]))
            raise InputError(t"unknown model or arm {name!r}. {suggestion}", parameter="models")
    return rankers


def _collect_arm_rankers(scenario: Scenario) -> dict[str, RankerSettings]:
    """Return each distinct ranker, under its model's name or, for a variant, its first arm's."""
    rankers: dict[str, RankerSettings] = {}
    for arm_name, arm in scenario.arms.items():
        if arm.ranker_settings in rankers.values():
            continue
        has_default_settings = arm.ranker_settings == RankerSettings(name=arm.cloud)
        name = arm.cloud if has_default_settings and arm.cloud not in rankers else arm_name
        rankers[name] = arm.ranker_settings
    return rankers


def _get_model_label(scenario: Scenario, name: str, ranker: RankerSettings) -> str:
    """Return the label of the arm `name` if that arm uses `ranker`, and otherwise `name`."""
    if name in scenario.arms and scenario.arms[name].ranker_settings == ranker:
        return scenario.get_arm_label(name)
    return name
