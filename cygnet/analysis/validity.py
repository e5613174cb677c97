"""Checks of how far the log behind a calibrated scenario supports a verdict."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cygnet.analysis.experiment_data import ExperimentData
from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.runs import RunNotice
from cygnet.analysis.reports.verdicts import Verdict
from cygnet.analysis.verdicts import withhold_verdict
from scenarios.schema import Scenario

_MAX_CONTROL_CTR_ERROR = 0.05
_MIN_EXPOSURE_DIFFERENCE = 0.02
_MIN_REMAINING_LIFT_SHARE = 0.25
_MAX_INCONCLUSIVE_LOW_SUPPORT_SHARE = 0.5


class LowSupportExposure(NamedTuple):
    """An arm's full rollout, per impression. A low-support item is one that the log seldom showed.

    Attributes:
        ctr: Expected clicks on all items.
        low_support_share: Impressions of low-support items.
        low_support_click_rate: Expected clicks on low-support items.
    """

    ctr: float
    low_support_share: float
    low_support_click_rate: float

    @classmethod
    def from_experiment(cls, experiment: ExperimentData, arm: str) -> LowSupportExposure | None:
        """Return None if the world has no such items, or the arm no impressions."""
        if not experiment.world_kind.has_low_support_items:
            return None
        sessions = experiment.sessions.get_reader("truth", arm)
        weight = experiment.get_session_weights(sessions)
        impressions, *totals = (
            float(weight @ sessions(column))
            for column in ("impressions", "expected_clicks", "thin_impressions", "thin_clicks")
        )
        return cls(*(total / impressions for total in totals)) if impressions else None

    def compute_counterfactual_ctr(self, multiplier: float, replacement_ctr: float) -> float:
        """Return the CTR if low-support items had `multiplier` × their CTR + `replacement_ctr`."""
        return (
            self.ctr
            + (multiplier - 1) * self.low_support_click_rate
            + replacement_ctr * self.low_support_share
        )


def apply_validity_checks(
    verdict: Verdict, experiment: ExperimentData, control: str, arm: str
) -> Verdict:
    """Withhold or qualify a verdict that the log behind the world cannot support."""
    issues = []
    if experiment.scenario and is_confounded_by_exposure(experiment.scenario, control, arm):
        issues.append(create_notice(RunNotice.DIFFERENT_RANKERS))
    issues += _check_item_support(verdict, experiment, control, arm)
    verdict = withhold_verdict(verdict, issues)
    if experiment.world_kind.has_assumed_preferences:
        return verdict.with_caveat(create_notice(RunNotice.ASSUMED_PREFERENCES))
    return verdict


def check_control_ctr(experiment: ExperimentData, control: str) -> Iterator[Notice]:
    """Warn if the control's CTR differs from that of the same scenes in the log.

    Only the scenario's own control, over all users, is expected to match the log.
    """
    scenario = experiment.scenario
    if not (scenario and scenario.control == control and experiment.users["weight"].all()):
        return
    ctr_by_scene = {scene.name: scene.ctr for scene in scenario.scenes.calendar}
    sessions = experiment.sessions.get_reader("truth", control)
    scene_ctrs = np.array([ctr_by_scene.get(name) for name in experiment.calendar["scene"]], float)
    session_ctrs = scene_ctrs[sessions("scene")]
    is_logged = ~np.isnan(session_ctrs)
    impressions = sessions("impressions")[is_logged]
    simulated_clicks = float(sessions("expected_clicks")[is_logged].sum())
    logged_clicks = float(impressions @ session_ctrs[is_logged])
    if abs(simulated_clicks - logged_clicks) > _MAX_CONTROL_CTR_ERROR * logged_clicks:
        yield create_notice(
            RunNotice.CONTROL_CTR_MISMATCH,
            arm=experiment.design.arms[control].label,
            simulated_ctr=simulated_clicks / int(impressions.sum()),
            logged_ctr=logged_clicks / int(impressions.sum()),
        )


def is_confounded_by_exposure(scenario: Scenario, control: str, arm: str) -> bool:
    """Return whether the two arms use different rankers in a world that has exposure bias.

    A ranker is all that determines the cloud's order: the model, retriever and online updates.
    """
    control_ranker, arm_ranker = (
        (settings.ranker_settings, settings.retriever, scenario.has_online_updates(settings))
        for settings in (scenario.arms[control], scenario.arms[arm])
    )
    return scenario.world_kind.has_exposure_bias and control_ranker != arm_ranker


def _check_item_support(
    verdict: Verdict, experiment: ExperimentData, control: str, arm: str
) -> Iterator[Notice]:
    control_exposure = LowSupportExposure.from_experiment(experiment, control)
    arm_exposure = LowSupportExposure.from_experiment(experiment, arm)
    if not (control_exposure and arm_exposure):
        return
    control_share, arm_share = control_exposure.low_support_share, arm_exposure.low_support_share
    is_exempt_from_check = (
        verdict.outcome == "not yet known"
        and max(control_share, arm_share) < _MAX_INCONCLUSIVE_LOW_SUPPORT_SHARE
    )
    if not is_exempt_from_check and _is_sensitive_to_low_support(control_exposure, arm_exposure):
        yield create_notice(RunNotice.LOW_SUPPORT, arm_share=arm_share, control_share=control_share)


def _is_sensitive_to_low_support(control: LowSupportExposure, arm: LowSupportExposure) -> bool:
    """Return whether a counterfactual CTR of the low-support items removes most of the lift.

    The counterfactuals are the control's CTR and, if the arms differ in their exposure to these
    items, half and twice the simulated CTR.
    """
    counterfactuals = [(0.0, control.ctr)]
    if abs(arm.low_support_share - control.low_support_share) >= _MIN_EXPOSURE_DIFFERENCE:
        counterfactuals += [(0.5, 0.0), (2.0, 0.0)]
    difference = arm.ctr - control.ctr
    min_counterfactual_difference = min(
        np.sign(difference)
        * (arm.compute_counterfactual_ctr(*case) - control.compute_counterfactual_ctr(*case))
        for case in counterfactuals
    )
    return bool(min_counterfactual_difference < _MIN_REMAINING_LIFT_SHARE * abs(difference))
