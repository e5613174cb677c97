"""Build an arm's serving stack from its settings and its trained models."""

import copy
import math
from dataclasses import dataclass

from cloud.heuristics import OracleRanker, RandomRanker
from cloud.scoring import LearnedRanker
from cloud.trained_model import TrainedCloudModel
from controller.inference import TrainedController
from controller.policies import POLICY_FACTORIES, PolicyDependencies
from controller.rate_limiter import RateLimitedPolicy, TokenBucket
from cygnet.pipeline.plugin_validation import (
    ValidatingPolicy,
    ValidatingReranker,
    ValidatingRetriever,
)
from cygnet.plugins import CustomRanker, CustomReranker, CustomRetriever
from device.inference import DeviceReranker, TrainedDeviceModel
from scenarios.arms import Arm
from sim.arrays import Floats
from sim.popularity_ranker import PopularityRanker
from sim.protocols import Policy, Ranker, Reranker, Retriever, ServingStack
from sim.retrieval import create_retriever
from sim.world import World

TrainedRanker = TrainedCloudModel | CustomRanker


@dataclass(frozen=True)
class ArmModels:
    """The trained models and plug-ins of one arm. A field is None if the arm does not use it.

    The last two fields apply only to a policy with pacing, and not to one with a fixed price.

    Attributes:
        network_penalties: [network classes, 2] each class's delivery probability and latency
            penalty.
        max_utilisation: The fleet utilisation at which the policy throttles re-freshes.
    """

    cloud: TrainedRanker | None = None
    device: TrainedDeviceModel | None = None
    controller: TrainedController | None = None
    custom_policy: Policy | None = None
    custom_retriever: CustomRetriever | None = None
    custom_reranker: CustomReranker | None = None
    network_penalties: Floats | None = None
    max_utilisation: float = math.inf


def make_serving_stack(world: World, arm: Arm, models: ArmModels) -> ServingStack:
    """Return new components to serve `arm`. Plug-ins are copied, so that they share no state."""
    scenario = world.scenario
    ranker: Ranker
    on_sessions_finished = None
    if scenario.has_online_updates(arm) and isinstance(models.cloud, TrainedCloudModel):
        from cloud.online import OnlineRanker

        ranker = OnlineRanker(models.cloud, world.catalog, scenario.updates, scenario.seed)
        on_sessions_finished = ranker.observe
    else:
        ranker = make_ranker(world, arm.cloud, models.cloud)
    return ServingStack(
        retriever=_make_arm_retriever(world, arm, models),
        ranker=ranker,
        policy=_make_policy(world, arm, models, ranker),
        reranker=_make_reranker(arm, models),
        on_sessions_finished=on_sessions_finished,
    )


def make_ranker(world: World, name: str, model: TrainedRanker | None) -> Ranker:
    """Return a ranker that uses `model`, or the untrained ranker `name` if `model` is None."""
    if isinstance(model, TrainedCloudModel):
        return LearnedRanker(model, world.catalog)
    if model is not None:
        return copy.deepcopy(model)
    if name == "logged":
        return world.create_logging_ranker()
    untrained_rankers: dict[str, Ranker] = {
        "default": PopularityRanker(world.catalog),
        "random": RandomRanker(world.scenario.seed),
        "oracle": OracleRanker(world),
    }
    return untrained_rankers[name]


def _make_arm_retriever(world: World, arm: Arm, models: ArmModels) -> Retriever:
    if models.custom_retriever is not None:
        return ValidatingRetriever(copy.deepcopy(models.custom_retriever), world.catalog)
    return create_retriever(world, arm.retriever)


def _make_reranker(arm: Arm, models: ArmModels) -> Reranker | None:
    if models.custom_reranker is not None:
        return ValidatingReranker(copy.deepcopy(models.custom_reranker))
    if models.device is not None:
        return DeviceReranker(models.device.get_onnx(arm.precision), models.device.item_vectors)
    return None


def _make_policy(world: World, arm: Arm, models: ArmModels, ranker: Ranker) -> Policy:
    """Return the arm's policy, wrapped in the rate limiter if `arm.epsilon` is set."""
    bucket = TokenBucket(arm.epsilon or 0.0)
    policy: Policy
    if models.custom_policy is not None:
        policy = ValidatingPolicy(copy.deepcopy(models.custom_policy))
    else:
        dependencies = PolicyDependencies(
            world, ranker, bucket, models.controller, arm.price, models.network_penalties
        )
        policy = POLICY_FACTORIES[arm.policy](dependencies)
    return policy if arm.epsilon is None else RateLimitedPolicy(policy, bucket, world.scenario.seed)
