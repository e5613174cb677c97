"""The result of one simulation task."""

from dataclasses import dataclass

from cloud.serving.fleet import RefreshDemand
from sim.records import ExperimentView, RolloutResult


@dataclass(frozen=True)
class ShardResult:
    """The results of one shard of users in one view, by arm.

    A shard of the split test has all the arms, and a shard of a full rollout has one.
    """

    view: ExperimentView
    rollouts: dict[str, RolloutResult]
    refresh_demands: dict[str, RefreshDemand]
