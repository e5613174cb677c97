"""Simulate and compare full rollouts, for the analyses that need no split test."""

from cygnet.analysis.breakdown import compute_true_lifts
from cygnet.analysis.experiment_data import OVERALL, ExperimentData
from cygnet.execution.workers import Workers
from cygnet.pipeline.simulation import simulate_scenario
from cygnet.stats.estimates import Lift
from scenarios.schema import Scenario


def simulate_full_rollouts(scenario: Scenario, workers: Workers) -> ExperimentData:
    """Simulate each arm's full rollout, without a split test or a pre-period."""
    result = simulate_scenario(
        scenario, workers, include_split_test=False, include_pre_period=False
    )
    return result.experiment_data


def compute_rollout_lift(
    experiment: ExperimentData, control: str, arm: str, metric: str = "clicks_per_user"
) -> Lift:
    """Return the lift of the full rollout of `arm` over that of `control`, for all users."""
    return compute_true_lifts(experiment, metric, OVERALL, control, arm).to_list()[0]
