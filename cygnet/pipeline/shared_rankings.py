"""Score each session's initial request once for all the arms that use the same trained ranker."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import partial

from cloud.trained_model import TrainedCloudModel
from cygnet.execution.workers import Workers
from cygnet.pipeline.arms import ArmModels, make_ranker
from cygnet.pipeline.rollout_cache import RolloutCache
from scenarios.arms import Arm
from scenarios.limits import MAX_SHARD_CANDIDATES
from scenarios.models import TRAINED_RANKERS, RankerSettings
from scenarios.schema import Scenario
from sim.arrays import Ints
from sim.initial_rankings import InitialRankings, score_initial_requests
from sim.world import World

SharedInitialRankings = dict[RankerSettings, InitialRankings]
"""The initial rankings of one shard's sessions, by ranker."""


def get_or_score_initial_rankings(
    scenario: Scenario,
    models_by_ranker: Mapping[RankerSettings, ArmModels],
    shards: list[Ints],
    workers: Workers,
    stage_suffix: str,
) -> list[SharedInitialRankings]:
    """Return, for each of `shards`, the initial rankings of each ranker in `models_by_ranker`."""
    cache = RolloutCache(scenario, workers.accelerator)
    trained_models = {
        ranker: models.cloud
        for ranker, models in models_by_ranker.items()
        if isinstance(models.cloud, TrainedCloudModel)
    }
    cached_rankings = {
        ranker: rankings
        for ranker, model in trained_models.items()
        if (rankings := cache.load_rankings(model)) is not None
    }
    rankings_by_shard = [dict(cached_rankings) for _ in shards]  # Only a single shard is cached.
    missing_rankers = [ranker for ranker in models_by_ranker if ranker not in cached_rankings]
    if not missing_rankers:
        return rankings_by_shard

    days = range(scenario.days)
    tasks = [
        partial(_score_day, scenario, ranker.name, models_by_ranker[ranker], user_ids, day)
        for user_ids in shards
        for ranker in missing_rankers
        for day in days
    ]
    results = iter(workers.run_stage(f"Ranking each session's first page{stage_suffix}", tasks))
    for rankings_by_ranker in rankings_by_shard:
        for ranker in missing_rankers:
            rankings_by_ranker[ranker] = InitialRankings.concatenate([next(results) for _ in days])
            cache.save_rankings(trained_models[ranker], rankings_by_ranker[ranker])
    return rankings_by_shard


def can_share_initial_rankings(scenario: Scenario, arm: Arm) -> bool:
    """Return whether the initial rankings of `arm` are expensive and depend only on its ranker."""
    has_default_candidates = arm.retriever == "default" and "candidates" not in arm.serving
    return (
        arm.cloud in TRAINED_RANKERS
        and has_default_candidates
        and not scenario.has_online_updates(arm)
    )


def estimate_candidate_count(scenario: Scenario, user_ids: Ints) -> int:
    """Return the expected number of candidates in all the initial requests of `user_ids`."""
    session_count = len(user_ids) * scenario.days * scenario.users.sessions_per_day
    return math.ceil(session_count * scenario.slot_count)


def find_prescored_arms(scenario: Scenario, user_ids: Ints) -> set[str]:
    """Return the arms that share their initial rankings with another arm.

    Nothing is shared if the shard `user_ids` has more than `MAX_SHARD_CANDIDATES` candidates.
    """
    if estimate_candidate_count(scenario, user_ids) > MAX_SHARD_CANDIDATES:
        return set()
    ranker_by_arm = {
        name: arm.ranker_settings
        for name, arm in scenario.arms.items()
        if can_share_initial_rankings(scenario, arm)
    }
    arm_counts = Counter(ranker_by_arm.values())
    return {name for name, ranker in ranker_by_arm.items() if arm_counts[ranker] > 1}


def _score_day(
    scenario: Scenario, ranker_name: str, models: ArmModels, user_ids: Ints, day: int
) -> InitialRankings:
    world = World.build(scenario)
    ranker = make_ranker(world, ranker_name, models.cloud)
    return score_initial_requests(world, ranker, user_ids, day)
