"""The interface through which calibration uses fitted and assumed user preferences alike."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

from cygnet.analysis.notices import Notice
from cygnet.analysis.reports.calibration import Assumption, FittedWorldSummary, ParameterEstimate
from cygnet.stats.estimates import Estimate
from sim.arrays import Floats


class MatchingStage(NamedTuple):
    """A number of moment-matching rounds, each simulated with the same ranker."""

    ranker: str
    round_count: int


class PreferenceSettings(NamedTuple):
    """The scenario settings that depend on the source of user preferences."""

    world: dict[str, Any]  # top-level settings that locate the world while it is calibrated
    stored_world: dict[str, Any]  # the same, after `Preferences.store`
    scenes: dict[str, Any]  # settings under `scenes`
    uncertainty: dict[str, Any]  # top-level settings with which a run measures uncertainty


class PreferenceReport(NamedTuple):
    """What a calibration report says about user preferences."""

    assumptions: list[Assumption]
    notices: list[Notice]
    directory: Path | None = None
    summary: FittedWorldSummary | None = None
    held_out_auc: Estimate | None = None


class Preferences(ABC):
    """The part of a calibrated world that determines which items users click."""

    @property
    @abstractmethod
    def settings(self) -> PreferenceSettings: ...

    @property
    @abstractmethod
    def report(self) -> PreferenceReport: ...

    @abstractmethod
    def list_matching_stages(self, control_ranker: str) -> list[MatchingStage]:
        """Return the stages of the first fit. The last stage's ranker also runs all later steps."""

    @abstractmethod
    def compute_residual_log_odds(self, scene_log_odds: Floats) -> Floats:
        """Return the part of the log's `scene_log_odds` that the scenes' biases must supply."""

    @abstractmethod
    def compute_base_log_odds(self, scene_biases: Floats) -> float:
        """Return the part of `scene_biases` that moves into `behaviour.base_click_rate`."""

    @abstractmethod
    def resolve_click_settings(self, moment_matched_settings: dict[str, float]) -> dict[str, float]:
        """Return the `behaviour` settings of clicks and orders, given the moment-matched ones."""

    @abstractmethod
    def resolve_leave_probabilities(
        self, moment_matched_settings: dict[str, float]
    ) -> dict[str, float]:
        """Return the two probabilities of leaving, given the moment-matched ones."""

    @abstractmethod
    def check_scene_bias(self, mean_bias: float) -> list[Notice]:
        """Return warnings about `mean_bias`, the impression-weighted mean of the scenes' biases."""

    @abstractmethod
    def list_parameter_estimates(self, behaviour: dict[str, float]) -> dict[str, ParameterEstimate]:
        """Return the estimates to report for a scenario with these `behaviour` settings."""

    @abstractmethod
    def store(self) -> None:
        """Move any temporary files to where `settings.stored_world` refers to them."""


class PreferencePair(NamedTuple):
    """The preferences of the two fits to a log."""

    holdout: Preferences  # from the days before the held-out ones, to check the fit
    full: Preferences  # from all days, for the scenario
