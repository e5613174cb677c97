"""Simulate a policy's response curve once, and find it again for any fleet, traffic or price."""

from collections.abc import Sequence
from pathlib import Path

from cygnet.analysis.experiment_data import ExperimentData
from cygnet.analysis.replicate_size import LATER_USER_COUNTS
from cygnet.analysis.reports.curve import CurveKnot, ResponseCurve
from cygnet.execution.workers import Workers
from cygnet.store.curves import StoredCurve, read_curve, write_curve
from cygnet.store.manifest import Manifest, ResultKind
from cygnet.tuning.frontier import get_simulated_arm, simulate_sweep_arms
from cygnet.tuning.rollouts import compute_rollout_lift
from cygnet.tuning.sweep_arms import BASELINE_ARM_NAME, build_sweep_arms, format_arm_name
from scenarios.schema import Scenario
from scenarios.system import FleetSettings

KNOT_EPSILONS = (0.0, 0.04, 0.15, 0.45, 1.0)
"""The budgets that are simulated. They are denser near 0, where the gain bends most."""
_LIFT_METRICS = ("clicks_per_user", "ctr", "orders_per_user")
_MIN_TOTAL_USER_COUNT = 10_000  # Over all replicates.
_IRRELEVANT_SETTINGS = ("name", "cuped_days", "check_relatedness", "start_date")
_ESTIMATED_SETTINGS = ("incidents", "order_value")
_ESTIMATED_FLEET_SETTINGS = ("gpus", "price_per_gpu_hour", "max_p99_ms", "max_p99_ms_by_class")


def build_curve_scenario(scenario: Scenario, policies: Sequence[str]) -> Scenario:
    """Return the scenario whose rollouts are the knots of `policies`.

    Its fleet is idle, and every setting that the queue model accounts for has its default. So
    scenarios that differ only in those settings share their curves.
    """
    user_count = scenario.users.count
    if not scenario.has_online_updates(scenario.arm_to_tune):  # They train on all users.
        sufficient_count = max(LATER_USER_COUNTS[0], _MIN_TOTAL_USER_COUNT // scenario.replicates)
        user_count = min(user_count, sufficient_count)
    defaults = {
        name: Scenario.model_fields[name].default
        for name in (*_IRRELEVANT_SETTINGS, *_ESTIMATED_SETTINGS)
    }
    fleet_defaults = FleetSettings().model_dump(include=set(_ESTIMATED_FLEET_SETTINGS))
    changes = {
        "arms": build_sweep_arms(scenario, KNOT_EPSILONS, policies),
        "users": scenario.users.model_copy(update={"count": user_count, "daily_active": 1}),
        "fleet": scenario.fleet.model_copy(update=fleet_defaults),
    }
    return scenario.model_copy(update=defaults | changes)


def find_curve(
    scenario: Scenario, policy: str, sweep_store: Path, allow_stale: bool = False
) -> ResponseCurve | None:
    """Return the stored curve of `policy`, if any. `allow_stale` accepts one from other code."""
    stored = read_curve(sweep_store, build_curve_scenario(scenario, [policy]))
    return stored.curve if stored and (allow_stale or stored.is_current) else None


def simulate_curves(
    scenario: Scenario, policies: Sequence[str], sweep_store: Path, workers: Workers
) -> dict[str, ResponseCurve]:
    """Simulate the curve of each of `policies`, and store it unless it depends on a plug-in."""
    manifests = {
        policy: Manifest.create(ResultKind.SWEEP, build_curve_scenario(scenario, [policy]))
        for policy in policies
    }
    result = simulate_sweep_arms(build_curve_scenario(scenario, policies), workers)
    experiment = result.experiment_data
    baseline_sessions = experiment.sessions.get_reader("truth", BASELINE_ARM_NAME)
    orders_per_session = None
    if "orders_per_user" in experiment.metrics and len(baseline_sessions("user")):
        orders_per_session = float(baseline_sessions("expected_orders").mean())
    latency_table = result.artifacts.latency_tables[BASELINE_ARM_NAME]

    curves = {}
    for policy in policies:
        curves[policy] = ResponseCurve(
            policy=policy,
            replicates=experiment.replicate_count,
            baseline=_build_knot(experiment, BASELINE_ARM_NAME, 0),
            knots=[
                _build_knot(experiment, format_arm_name(policy, epsilon), epsilon)
                for epsilon in KNOT_EPSILONS
            ],
            orders_per_session=orders_per_session,
            latency_table={name: array.tolist() for name, array in vars(latency_table).items()},
        )
        if not scenario.arm_to_tune.with_policy("device").has_plugin:  # No hash covers its code.
            write_curve(sweep_store, StoredCurve(manifest=manifests[policy], curve=curves[policy]))
    return curves


def _build_knot(experiment: ExperimentData, arm_name: str, epsilon: float) -> CurveKnot:
    arm = get_simulated_arm(experiment, arm_name)
    sessions = experiment.sessions.get_reader("truth", arm)
    refresh_counts = sessions("refreshes")[sessions("impressions") > 0]
    service = experiment.compute_serving_metrics("truth", arm)
    assert service is not None
    return CurveKnot(
        epsilon=epsilon,
        refreshes_per_session=float(refresh_counts.mean()) if refresh_counts.size else 0,
        refresh_count_std=float(refresh_counts.std()) if refresh_counts.size else 0,
        lifts={
            metric: compute_rollout_lift(experiment, BASELINE_ARM_NAME, arm, metric)
            for metric in _LIFT_METRICS
            if metric in experiment.metrics
        },
        service=service,
    )
