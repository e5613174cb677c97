"""The ε frontier: each policy's gain and cost at each budget, simulated on the same users."""

from functools import partial

from cygnet.analysis.experiment_data import ExperimentData
from cygnet.analysis.impact import compute_impact
from cygnet.analysis.latency_breakdown import compute_latency_breakdown
from cygnet.analysis.reports.sweep import SweepPoint, SweepReport
from cygnet.analysis.serving_metrics import mark_limit_violations
from cygnet.display.formatting import format_count, format_lift
from cygnet.display.text.runs import format_provisional_results
from cygnet.display.text.tuning import format_point_label
from cygnet.execution.workers import Workers
from cygnet.pipeline.replicate import SimulationResult
from cygnet.pipeline.simulation import simulate_scenario
from cygnet.stats.estimates import Lift
from cygnet.tuning.recommendation import PointsByArm
from cygnet.tuning.rollouts import compute_rollout_lift, simulate_full_rollouts
from cygnet.tuning.sweep_arms import BASELINE_ARM_NAME
from cygnet.tuning.sweep_report import build_sweep_report
from scenarios.schema import Scenario


def simulate_frontier(scenario: Scenario, workers: Workers) -> SweepReport:
    """Simulate each arm as one point, and recommend a point. Text fields are left empty.

    The first arm must be named `BASELINE_ARM_NAME`, and have policy `device`.
    """
    experiment = simulate_sweep_arms(scenario, workers).experiment_data

    def compare_arms(control: str, arm: str) -> Lift:
        return compute_rollout_lift(
            experiment, get_simulated_arm(experiment, control), get_simulated_arm(experiment, arm)
        )

    points = {name: _build_point(scenario, experiment, name) for name in scenario.arms}
    baseline = points.pop(BASELINE_ARM_NAME)
    return build_sweep_report(
        scenario, baseline, points, compare_arms, partial(_simulate_on_fleet, scenario, workers)
    )


def simulate_sweep_arms(scenario: Scenario, workers: Workers) -> SimulationResult:
    """Simulate the full rollouts of a sweep's distinct arms, and report provisional gains."""

    def publish_provisional_gains(result: SimulationResult) -> None:
        experiment = result.experiment_data
        lines = [
            f"{format_point_label(arm.policy, arm.epsilon)}: clicks per user "
            f"{format_lift(compute_rollout_lift(experiment, BASELINE_ARM_NAME, name))}."
            for name, arm in scenario.arms.items()
            if arm.epsilon
        ]
        if workers.on_provisional and lines:
            counts = (experiment.replicate_count, scenario.replicates)
            workers.on_provisional(format_provisional_results(lines, *counts))

    return simulate_scenario(
        _drop_redundant_arms(scenario),
        workers,
        include_split_test=False,
        include_pre_period=False,
        on_provisional=publish_provisional_gains,
    )


def get_simulated_arm(experiment: ExperimentData, name: str) -> str:
    """Return `name`, or the baseline's name if that arm was dropped as redundant."""
    return name if name in experiment.design.arms else BASELINE_ARM_NAME


def _simulate_on_fleet(
    scenario: Scenario, workers: Workers, gpu_count: int, arm_names: list[str]
) -> PointsByArm:
    """Return the points of `arm_names`, simulated again on a fleet of `gpu_count` GPUs."""
    arms = {name: scenario.arms[name] for name in (BASELINE_ARM_NAME, *arm_names)}
    fleet = scenario.fleet.model_copy(update={"gpus": gpu_count})
    resized = scenario.model_copy(update={"arms": arms, "fleet": fleet})
    workers = workers.with_stage_prefix(f"On {format_count(gpu_count, 'GPU')}")
    experiment = simulate_full_rollouts(_drop_redundant_arms(resized), workers)
    return {name: _build_point(resized, experiment, name) for name in arm_names}


def _drop_redundant_arms(scenario: Scenario) -> Scenario:
    """Return `scenario` without the arms that are identical to the baseline.

    At ε = 0, a policy differs from the baseline only if it can choose the cloud's order over the
    device's.
    """
    arms = {
        name: arm
        for name, arm in scenario.arms.items()
        if name == BASELINE_ARM_NAME or arm.epsilon or arm.policy_spec.can_keep_cloud_order
    }
    return scenario.model_copy(update={"arms": arms})


def _build_point(scenario: Scenario, experiment: ExperimentData, name: str) -> SweepPoint:
    arm = scenario.arms[name]
    simulated_arm = get_simulated_arm(experiment, name)
    serving = experiment.compute_serving_metrics("truth", simulated_arm)
    assert serving is not None
    impact = compute_impact(experiment, BASELINE_ARM_NAME, simulated_arm)
    hours = experiment.hours[experiment.hours["arm"] == simulated_arm]
    return SweepPoint(
        policy=arm.policy,
        epsilon=arm.epsilon or 0,
        refresh_rate=serving.refresh_rate or 0,
        gain=compute_rollout_lift(experiment, BASELINE_ARM_NAME, simulated_arm),
        ctr_gain=compute_rollout_lift(experiment, BASELINE_ARM_NAME, simulated_arm, "ctr"),
        service=serving,
        within_limits=not mark_limit_violations(scenario.select_arm(name), hours).any(),
        gpus_needed=experiment.design.arms[simulated_arm].gpus_needed,
        extra_orders=impact.extra_orders if impact else None,
        provisioned_cost=impact.provisioned_cost if impact else None,
        waits=compute_latency_breakdown(experiment, BASELINE_ARM_NAME, simulated_arm),
    )
