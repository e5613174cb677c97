"""Test whether a lift keeps its sign at other values of one setting."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

from pydantic import JsonValue

from cygnet.analysis.experiment_data import ExperimentData
from cygnet.analysis.reports.run import ArmReport, Report
from cygnet.analysis.reports.sensitivity import (
    RobustnessCheck,
    SensitivityPoint,
    SensitivityReason,
    SensitivityReport,
    get_clicks_lifts,
)
from cygnet.analysis.sample_size import compute_sample_size
from cygnet.analysis.validity import is_confounded_by_exposure
from cygnet.execution.workers import Workers
from cygnet.stats.estimates import Lift
from cygnet.tuning.rollouts import compute_rollout_lift, simulate_full_rollouts
from scenarios.errors import InputError
from scenarios.loader import load_scenario
from scenarios.schema import Scenario
from scenarios.yaml_io import dump_yaml

_MAX_VALUE_COUNT = 50
_EQUAL_LIFT_TOLERANCE = 1e-12


def run_sensitivity_analysis(
    scenario: Scenario, key: str, values: Sequence[object], workers: Workers
) -> SensitivityReport:
    """Simulate each arm's full rollout with the setting `key` at each of `values`.

    Raises:
        InputError: There are no values or too many, a value is invalid, or the scenario does not
            have the same two or more arms at every value.
    """
    if not 0 < len(values) <= _MAX_VALUE_COUNT:
        raise InputError(
            t"expected from 1 to {_MAX_VALUE_COUNT} values for {key}, got {len(values)}.", "vary"
        )
    control, *arms = scenario.arms
    variants = {_format_value(value): load_scenario(scenario, {key: value}) for value in values}
    if not arms or any(list(variant.arms) != list(scenario.arms) for variant in variants.values()):
        raise InputError(t"expected the same two or more arms at every value of {key}.", "vary")

    def simulate_variant(label: str) -> list[SensitivityPoint]:
        experiment = simulate_full_rollouts(
            variants[label], workers.with_stage_prefix(f"At {label}")
        )
        return [
            SensitivityPoint(
                setting=label,
                arm=arm,
                ctr_lift=compute_rollout_lift(experiment, control, arm, "ctr"),
                clicks_lift=compute_rollout_lift(experiment, control, arm, "clicks_per_user"),
            )
            for arm in arms
        ]

    jobs = [partial(simulate_variant, label) for label in variants]
    points_by_variant = workers.run_concurrently(jobs, max_concurrency=workers.pool.worker_count)
    points = list(chain.from_iterable(points_by_variant))
    codes = {}
    for arm in arms:
        is_confounded = any(
            is_confounded_by_exposure(variant, control, arm) for variant in variants.values()
        )
        codes[arm] = _classify_lifts(get_clicks_lifts(points, arm), is_confounded)
    return SensitivityReport(key=key, control=control, conclusion_codes=codes, points=points)


def add_robustness_checks(
    report: Report, experiment: ExperimentData, scenario: Scenario, workers: Workers
) -> Report:
    """Return `report` with each arm's lift checked at the values of `check_relatedness`."""
    if not (scenario.check_relatedness and report.treatment_arms):
        return report
    sensitivity = run_sensitivity_analysis(
        scenario, "scenes.relatedness", scenario.check_relatedness, workers
    )
    arms = dict(report.arms)
    for name, arm in report.treatment_arms.items():
        lifts = get_clicks_lifts(sensitivity.points, name)
        lifts[str(scenario.scenes.relatedness)] = arm.true_clicks_lift
        code = _classify_lifts(lifts, is_confounded_by_exposure(scenario, report.control, name))
        check = _build_robustness_check(experiment, arm, dict(sorted(lifts.items())), code)
        arms[name] = arm.model_copy(update={"robustness": check})
    return report.model_copy(update={"arms": arms})


def _format_value(value: object) -> str:
    return str(value) if isinstance(value, str) else dump_yaml(value, True)


def _classify_lifts(lifts: dict[str, Lift], is_confounded: bool) -> SensitivityReason:
    """Return the conclusion about `lifts`, which holds one lift for each value of a setting."""
    if is_confounded:
        return SensitivityReason.DIFFERENT_RANKERS
    estimates = [lift.value for lift in lifts.values() if lift.value is not None]
    if len(estimates) == len(lifts) and max(estimates) - min(estimates) < _EQUAL_LIFT_TOLERANCE:
        return SensitivityReason.NO_EFFECT if len(lifts) > 1 else SensitivityReason.SINGLE_VALUE
    signs = {lift.sign for lift in lifts.values()}
    if signs in ({1}, {-1}):
        return SensitivityReason.SIGN_HOLDS
    return SensitivityReason.SIGN_FLIPS if {1, -1} <= signs else SensitivityReason.SIGN_UNCERTAIN


def _build_robustness_check(
    experiment: ExperimentData, arm: ArmReport, lifts: dict[str, Lift], code: SensitivityReason
) -> RobustnessCheck:
    """If the sign holds, the check includes the size of a test that detects the smallest lift."""
    holds = code == SensitivityReason.SIGN_HOLDS
    values: dict[str, JsonValue] = {}
    if holds:
        smallest_lift = min((lift.value or 0 for lift in lifts.values()), key=abs)
        standard_error = arm.metrics["clicks_per_user"].decision_lift.error
        users_needed = compute_sample_size(
            experiment.design,
            "clicks_per_user",
            len(experiment.users),
            standard_error,
            smallest_lift,
        )
        if users_needed:
            values = {"users_needed": users_needed, "days": experiment.design.days or 0}
    return RobustnessCheck(holds=holds, lifts=lifts, reason_code=code, reason_values=values)
