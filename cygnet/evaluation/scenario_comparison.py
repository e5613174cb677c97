"""Evaluate cloud models on a simulated test period, logged by the same ranker as the warm-up."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from cygnet.analysis.reports.evaluation import EvaluationReport
from cygnet.evaluation.model_comparison import ReplicateEvaluation, compare_models
from cygnet.evaluation.model_metrics import EvaluationLabels, ModelMetrics, measure_throughput
from cygnet.execution.workers import Workers
from cygnet.pipeline.arms import TrainedRanker, make_ranker
from cygnet.pipeline.pretest import simulate_warmup
from cygnet.pipeline.training import Trainer
from scenarios.errors import InputError
from scenarios.models import TRAINED_RANKERS, RankerSettings
from scenarios.schema import EngineSettings, Scenario
from sim.arrays import NO_ITEM
from sim.clock import Period
from sim.observations import Log
from sim.world import World

MAX_EVALUATION_USERS = 10_000
_TIMED_REQUEST_COUNT = 2_000


def compare_models_on_scenario(
    scenario: Scenario, workers: Workers, model_names: Sequence[str] = ()
) -> EvaluationReport:
    """Compare the models, in one replicate unless `scenario` sets `replicates` explicitly."""
    if "replicates" not in scenario.model_fields_set:
        scenario = scenario.list_replicates()[0]
    return compare_models(scenario, model_names, workers, _evaluate_replicate)


def _evaluate_replicate(
    scenario: Scenario, rankers: Mapping[str, RankerSettings], workers: Workers
) -> ReplicateEvaluation:
    # Without a rate limiter or fleet load, the window changes only the speed of the simulation.
    scenario = scenario.model_copy(update={"engine": EngineSettings(window_minutes=240)})
    world = World.build(scenario)
    period = Period.create_experiment(scenario)
    user_ids = np.arange(min(period.user_count, MAX_EVALUATION_USERS))
    log = simulate_warmup(world, period, user_ids).log.filter_by_page_shown(0)
    if not len(log):
        raise InputError(
            f"{scenario.name}: the test period has no impressions. Increase users.count or days."
        )
    models = Trainer(scenario, workers).get_or_train_rankers(rankers.values())
    tasks = [
        partial(_evaluate_ranker, scenario, settings.name, model, log)
        for settings, model in zip(rankers.values(), models, strict=True)
    ]
    metrics = workers.run_stage("Scoring the test", tasks)
    labels = _extract_labels(world, log)
    cold_scene_indices = np.unique(labels.scene_indices[labels.is_cold])
    return ReplicateEvaluation(
        dict(zip(rankers, metrics, strict=True)),
        labels,
        list(world.calendar.name[cold_scene_indices]),
    )


def _extract_labels(world: World, log: Log) -> EvaluationLabels:
    is_impression = log.items != NO_ITEM
    session_indices = np.nonzero(is_impression)[0]
    scene_indices = log.scene[session_indices]
    return EvaluationLabels(
        log.user[session_indices],
        scene_indices,
        world.calendar.is_cold[scene_indices],
        log.clicked[is_impression],
    )


def _evaluate_ranker(
    scenario: Scenario, ranker_name: str, model: TrainedRanker | None, log: Log
) -> ModelMetrics:
    """Score each page of `log` with the inputs that a re-fresh just before it would have had."""
    world = World.build(scenario)
    ranker = make_ranker(world, ranker_name, model)
    for scene_index in np.unique(log.scene):
        ranker.open_scene(int(scene_index), world.catalog.stock(scene_index))
    scores = np.zeros(log.items.shape)
    for page_index in range(log.pages):
        has_page = log.items[:, page_index * log.page_size] != NO_ITEM
        if has_page.any():
            page_slice = log.get_page_slice(page_index)
            request = log[has_page].build_request(page_index, log.items[has_page, page_slice])
            scores[has_page, page_slice] = ranker.score(request)

    timed_sessions = log[:_TIMED_REQUEST_COUNT]
    candidates = world.catalog.pool[timed_sessions.scene, : scenario.candidate_count]
    timed_request = timed_sessions.build_request(0, candidates)
    rows_per_s = measure_throughput(lambda: ranker.score(timed_request), model)
    return ModelMetrics.from_scores(
        scores[log.items != NO_ITEM],
        _extract_labels(world, log),
        rows_per_s,
        model,
        is_log_odds=ranker_name in TRAINED_RANKERS,
    )
