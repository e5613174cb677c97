"""Assemble a sweep's report from its points, which may be simulated or estimated."""

from collections.abc import Iterator

from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.runs import RunNotice
from cygnet.analysis.notices.tuning import TuningNotice
from cygnet.analysis.report_warnings import iter_scenario_warnings
from cygnet.analysis.reports.sweep import SweepPoint, SweepReport
from cygnet.tuning.cost_benefit import PointSimulator, compute_net_values
from cygnet.tuning.recommendation import ArmComparator, PointsByArm, recommend_epsilon
from scenarios.schema import Scenario


def build_sweep_report(
    scenario: Scenario,
    baseline: SweepPoint,
    points: PointsByArm,
    compare_arms: ArmComparator,
    compute_points_on_fleet: PointSimulator,
) -> SweepReport:
    """Recommend one of `points` and, with `order_value`, a fleet. Text fields are left empty."""
    recommendation = recommend_epsilon(baseline, points, compare_arms, scenario.replicates)
    caveats = []
    if scenario.replicates == 1:
        caveats.append(create_notice(RunNotice.SINGLE_REPLICATE))
    if scenario.preference_source == "assumed":
        caveats.append(create_notice(RunNotice.ASSUMED_PREFERENCES))
    best_fleet = None
    if scenario.order_value is not None and baseline.gpus_needed:
        points, best_fleet = compute_net_values(
            scenario, baseline.gpus_needed, points, compute_points_on_fleet
        )
    changes = {
        "is_estimate": baseline.is_estimate,
        "caveats": tuple(caveats),
        "best_fleet": best_fleet,
    }
    return SweepReport(
        cloud=scenario.arm_to_tune.cloud,
        recommended=recommendation.model_copy(update=changes),
        replicates=scenario.replicates,
        notices=list(_iter_warnings(scenario)),
        baseline=baseline,
        points=list(points.values()),
    )


def _iter_warnings(scenario: Scenario) -> Iterator[Notice]:
    yield from iter_scenario_warnings(scenario)
    arm = scenario.arm_to_tune
    if arm.cloud == "oracle":
        yield create_notice(TuningNotice.ORACLE_CLOUD_MODEL)
    if scenario.fleet.has_default_times and not arm.fleet:
        yield create_notice(TuningNotice.DEFAULT_SERVICE_TIMES)
