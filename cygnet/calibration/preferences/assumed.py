"""Assumed user preferences: only the traffic and each scene's CTR come from the log."""

from typing import override

import numpy as np

from cygnet.analysis.notices import Notice
from cygnet.analysis.reports.calibration import Assumption, ParameterEstimate
from cygnet.calibration.preferences.base import (
    MatchingStage,
    PreferenceReport,
    Preferences,
    PreferenceSettings,
)
from scenarios.models import UNTRAINED_RANKERS
from sim.arrays import Floats

_RELATEDNESS_CHECK_VALUES = (0.2, 1.0)


class AssumedPreferences(Preferences):
    """The preferences of a generated world, whose settings are all found by moment matching."""

    @property
    @override
    def settings(self) -> PreferenceSettings:
        uncertainty = {"check_relatedness": list(_RELATEDNESS_CHECK_VALUES)}
        return PreferenceSettings(world={}, stored_world={}, scenes={}, uncertainty=uncertainty)

    @property
    @override
    def report(self) -> PreferenceReport:
        assumptions = [
            Assumption.PREFERENCES_AND_ITEMS,
            Assumption.SCENE_THEMES,
            Assumption.FATIGUE_LOYALTY_AND_ABANDONMENT,
        ]
        return PreferenceReport(assumptions, notices=[])

    @override
    def list_matching_stages(self, control_ranker: str) -> list[MatchingStage]:
        if control_ranker in UNTRAINED_RANKERS:
            return [MatchingStage(control_ranker, 5)]
        # A trained ranker is retrained in each round, so it starts from an untrained one's fit.
        return [MatchingStage("logged", 5), MatchingStage(control_ranker, 2)]

    @override
    def compute_residual_log_odds(self, scene_log_odds: Floats) -> Floats:
        return scene_log_odds

    @override
    def compute_base_log_odds(self, scene_biases: Floats) -> float:
        return float(np.clip(np.median(scene_biases), -9, 6))

    @override
    def resolve_click_settings(self, moment_matched_settings: dict[str, float]) -> dict[str, float]:
        return moment_matched_settings

    @override
    def resolve_leave_probabilities(
        self, moment_matched_settings: dict[str, float]
    ) -> dict[str, float]:
        return moment_matched_settings

    @override
    def check_scene_bias(self, mean_bias: float) -> list[Notice]:
        return []

    @override
    def list_parameter_estimates(self, behaviour: dict[str, float]) -> dict[str, ParameterEstimate]:
        return {}

    @override
    def store(self) -> None:
        """Do nothing, because a generated world has no files."""
