"""The parameters that moment matching adjusts, and their conversion to scenario settings."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from cygnet.calibration.future_calendar import SceneSettings
from cygnet.calibration.log_metadata import LogMetadata
from cygnet.calibration.log_statistics import LogStatistics
from cygnet.calibration.preferences.base import Preferences
from cygnet.calibration.user_activity import (
    MAX_SESSIONS_PER_DAY,
    UserActivity,
    estimate_user_activity,
)
from scenarios.system import ServingSettings
from scenarios.world import BehaviourSettings
from sim.arrays import Bools, Floats

UNBOUNDED_DAY = 10_000  # The sentinel for infinity in a scene's `start_day` and `end_day`
_TARGET_SIMULATED_IMPRESSIONS = 600_000
_TARGET_TRAINING_IMPRESSIONS = 1_000_000
_SIMULATED_USER_COUNT_BOUNDS = (5_000, 100_000)
_MATCHING_USERS_PER_REAL_USER = 10  # Simulation then adds 5% to the log's own sampling error.
_MIN_MATCHING_USER_COUNT = 2_000
_CACHED_ITEM_COUNT = 24
_PRIOR_CLICK_COUNT = 3  # shrinks a small scene's CTR to the overall CTR
_PRIOR_SESSION_COUNT = 60  # shrinks a small scene's simulated offset to the mean offset
# The slope of logit(CTR) in a scene's bias. It is below 1, because users and items vary.
_BIAS_SLOPE = 0.87
_INTENT_ORDER_MULTIPLIER = 1.3  # the factor by which intent raises a generated world's order rate
# These two only set starting values, in log-odds, which moment matching then corrects.
_INITIAL_CLICK_OFFSET = 0.7
_INITIAL_LEAVE_OFFSET = 1.2
_TRAFFIC_ITERATION_COUNT = 100
_DEFAULTS = BehaviourSettings()


@dataclass(frozen=True)
class ScenarioFit:
    """The current parameters of a scenario that should reproduce `statistics`.

    Attributes:
        metadata: The log's days, scenes and page size.
        statistics: The targets, from the days of the log that this fit uses.
        preferences: The fitted or assumed user preferences.
        activity: The user population and its session rates.
        scene_bias: [scenes], the log-odds that are added to those of `preferences`.
        leave_log_odds_offset: The log-odds that are added to both default probabilities of leaving.
        position_decay: The relative loss of attention for each position down a page.
        traffic_weights: [scenes], each scene's relative traffic while it is online.
    """

    metadata: LogMetadata
    statistics: LogStatistics
    preferences: Preferences
    activity: UserActivity
    scene_bias: Floats
    leave_log_odds_offset: float
    position_decay: float
    traffic_weights: Floats

    @classmethod
    def from_statistics(
        cls, metadata: LogMetadata, statistics: LogStatistics, preferences: Preferences
    ) -> ScenarioFit:
        """Return the starting point of moment matching."""
        leave_rate = np.clip(metadata.page_size / statistics.session_depths.mean(), 0.02, 0.98)
        scene_log_odds = _compute_scene_log_odds(statistics) - _INITIAL_CLICK_OFFSET
        return cls(
            metadata=metadata,
            statistics=statistics,
            preferences=preferences,
            activity=estimate_user_activity(statistics),
            scene_bias=preferences.compute_residual_log_odds(scene_log_odds),
            leave_log_odds_offset=special.logit(leave_rate) + _INITIAL_LEAVE_OFFSET,
            position_decay=_DEFAULTS.position_decay,
            traffic_weights=np.ones(len(scene_log_odds)),
        )._solve_traffic_weights()

    def with_statistics(self, statistics: LogStatistics, preferences: Preferences) -> ScenarioFit:
        """Return a warm start for a fit to other days of the log, which have these `statistics`."""
        change = _compute_scene_log_odds(statistics) - _compute_scene_log_odds(self.statistics)
        return replace(
            self,
            statistics=statistics,
            preferences=preferences,
            activity=estimate_user_activity(statistics),
            scene_bias=self.scene_bias + preferences.compute_residual_log_odds(change),
        )._solve_traffic_weights()

    def adjust_parameters(self, simulated: LogStatistics, simulated_ctr: Floats) -> ScenarioFit:
        """Move each parameter by the difference between `simulated` and `statistics`.

        `simulated_ctr` is each scene's expected CTR, or NaN if the scene had no impression.
        """
        return replace(
            self,
            activity=self._adjust_activity(simulated),
            scene_bias=self._adjust_scene_bias(simulated, simulated_ctr),
            leave_log_odds_offset=self._adjust_leave_offset(simulated),
            position_decay=self._adjust_position_decay(simulated),
        )._solve_traffic_weights()

    @property
    def simulated_user_count(self) -> int:
        """The user count that gives about `_TARGET_SIMULATED_IMPRESSIONS` over the log's days."""
        impressions_per_user = self._estimate_impressions_per_user(self.metadata.day_count)
        user_count = _TARGET_SIMULATED_IMPRESSIONS / impressions_per_user
        return int(np.clip(user_count, *_SIMULATED_USER_COUNT_BOUNDS))

    @property
    def matching_user_count(self) -> int:
        """The user count of a moment-matching round, which is smaller for a small log."""
        user_count = _MATCHING_USERS_PER_REAL_USER * self.activity.population_size
        return int(np.clip(user_count, _MIN_MATCHING_USER_COUNT, self.simulated_user_count))

    def build_settings(self, first_day: int, day_count: int) -> dict[str, Any]:
        """Return the settings of a test that starts on the log's `first_day`, without arms.

        The earlier days of the log are the test's warm-up.
        """
        page_size = self.metadata.page_size
        base_log_odds = self.preferences.compute_base_log_odds(
            self.scene_bias[self._reference_scene_mask]
        )
        return {
            "seed": self.metadata.seed,
            "days": day_count,
            "users": self._build_user_settings(),
            **self.preferences.settings.world,
            "serving": {
                "page_size": page_size,
                "cache_pages": math.ceil(_CACHED_ITEM_COUNT / page_size),
            },
            "behaviour": self._build_behaviour_settings(base_log_odds),
            "training": self._build_training_settings(first_day),
            "scenes": {
                "evergreen": 0,
                "per_day": 0,
                **self.preferences.settings.scenes,
                "calendar": self._build_scene_settings(first_day, base_log_odds),
            },
        }

    @property
    def _reference_scene_mask(self) -> Bools:
        """The short-lived scenes with impressions, or all scenes with impressions if none is."""
        has_impressions = self.statistics.impressions_by_scene > 0
        is_short_lived = np.isfinite(self.metadata.online_day) | np.isfinite(
            self.metadata.offline_day
        )
        mask = is_short_lived & has_impressions
        return mask if mask.any() else has_impressions

    @property
    def _leave_probabilities(self) -> dict[str, float]:
        matched = {}
        for name in ("leave_after_click", "leave_after_no_click"):
            log_odds = special.logit(getattr(_DEFAULTS, name)) + self.leave_log_odds_offset
            matched[name] = _round_setting(special.expit(log_odds))
        return self.preferences.resolve_leave_probabilities(matched)

    def _estimate_impressions_per_user(self, day_count: int) -> float:
        mean_depth = self.statistics.session_depths.mean()
        return float(self.activity.sessions_per_day * day_count * mean_depth)

    def _adjust_activity(self, simulated: LogStatistics) -> UserActivity:
        logged, activity = self.statistics, self.activity
        scale = self.matching_user_count / activity.population_size / logged.user_sample_fraction
        simulated_session_count = simulated.sessions_by_user.sum() / simulated.user_sample_fraction
        session_ratio = simulated_session_count / (logged.sessions_by_user.sum() * scale)
        sessions_per_day = min(activity.sessions_per_day / session_ratio, MAX_SESSIONS_PER_DAY)
        return activity._replace(sessions_per_day=sessions_per_day)

    def _adjust_scene_bias(self, simulated: LogStatistics, simulated_ctr: Floats) -> Floats:
        """Solve `logit(CTR) = explained + _BIAS_SLOPE * bias + offset` for each scene's bias.

        `offset` is measured in the simulation. It is noisy for a scene with few sessions, so it is
        shrunk to the mean over scenes.
        """
        target_log_odds = _compute_scene_log_odds(self.statistics)
        residual = self.preferences.compute_residual_log_odds(target_log_odds)
        explained = target_log_odds - residual
        offsets = special.logit(simulated_ctr) - _BIAS_SLOPE * self.scene_bias - explained
        session_counts = simulated.impressions_by_scene / simulated.session_depths.mean()
        session_counts = np.where(np.isfinite(offsets), session_counts, 0)
        weights = session_counts / (session_counts + _PRIOR_SESSION_COUNT)
        offsets = np.where(session_counts, offsets, 0)
        offsets = weights * offsets + (1 - weights) * np.average(offsets, weights=weights)
        bias = np.clip((residual - offsets) / _BIAS_SLOPE, -15, 15)
        median_bias = np.median(bias[self._reference_scene_mask])
        return np.where(self.statistics.impressions_by_scene > 0, bias, median_bias)

    def _adjust_leave_offset(self, simulated: LogStatistics) -> float:
        """Take a damped Newton step. The slope of log(depth) is about -(1 - leave probability)."""
        depth_ratio = simulated.session_depths.mean() / self.statistics.session_depths.mean()
        step = np.log(depth_ratio) / (1.05 - self._leave_probabilities["leave_after_no_click"])
        return float(np.clip(self.leave_log_odds_offset + step, -6, 6))

    def _adjust_position_decay(self, simulated: LogStatistics) -> float:
        if self.statistics.position_slope is None or simulated.position_slope is None:
            return self.position_decay
        slope_error = self.statistics.position_slope - simulated.position_slope
        return float(np.clip(1 - (1 - self.position_decay) * np.exp(slope_error), 0, 0.9))

    def _solve_traffic_weights(self) -> ScenarioFit:
        """Return a copy whose `traffic_weights` give each scene its logged impressions.

        The scenes that are online share each hour's sessions in proportion to their weights, so
        the weights are found by fixed-point iteration.
        """
        metadata, impressions = self.metadata, self.statistics.impressions_by_hour_and_scene
        hours = np.arange(len(impressions))[:, None]
        online_fractions = (
            np.minimum(24 * metadata.offline_day, hours + 1)
            - np.maximum(24 * metadata.online_day, hours)
        ).clip(0, 1)
        # A scene with a high CTR has deeper sessions, so it needs fewer for the same impressions.
        no_click_probability = (1 - _compute_smoothed_ctr(self.statistics)) ** metadata.page_size
        min_leave_probability = metadata.page_size / ServingSettings().candidates / 2
        after_click, after_no_click = np.maximum(
            list(self._leave_probabilities.values()), min_leave_probability
        )
        sessions = impressions * (
            after_click + (after_no_click - after_click) * no_click_probability
        )

        has_impressions = impressions.any(axis=0)
        weights = np.ones(impressions.shape[1])
        for _ in range(_TRAFFIC_ITERATION_COUNT):
            hourly_weights = np.maximum(online_fractions @ (weights * has_impressions), 1e-12)
            sessions_per_weight = sessions.sum(axis=1) / hourly_weights @ online_fractions
            weights = sessions.sum(axis=0) / np.maximum(sessions_per_weight, 1e-12)
        weights /= np.median(weights[self._reference_scene_mask])
        return replace(self, traffic_weights=np.where(has_impressions, weights, 1).clip(1e-6, 1e6))

    def _build_user_settings(self) -> dict[str, Any]:
        hourly_shares = self.statistics.hourly_traffic_shares
        return {
            "count": self.simulated_user_count,
            "daily_active": max(round(self.statistics.daily_active_users), 1),
            "sessions_per_day": _round_setting(self.activity.sessions_per_day),
            "activity_spread": _round_setting(self.activity.activity_spread),
            "hourly_traffic": [_round_setting(100 * share) for share in hourly_shares],
        }

    def _build_behaviour_settings(self, base_log_odds: float) -> dict[str, float]:
        order_rate = min(self.statistics.order_rate / _INTENT_ORDER_MULTIPLIER, 1)
        matched = {
            "base_click_rate": _round_setting(special.expit(base_log_odds)),
            "position_decay": _round_setting(self.position_decay),
            "order_rate": _round_setting(order_rate),
        }
        return self.preferences.resolve_click_settings(matched) | self._leave_probabilities

    def _build_training_settings(self, first_day: int) -> dict[str, int]:
        warmup_days = int(np.clip(first_day - 1, 7, 365))
        user_count = _TARGET_TRAINING_IMPRESSIONS / self._estimate_impressions_per_user(warmup_days)
        return {
            "warmup_days": warmup_days,
            "warmup_users": int(np.clip(user_count, 100, 200_000)),
            "randomized_days": 1,
        }

    def _build_scene_settings(self, first_day: int, base_log_odds: float) -> list[SceneSettings]:
        def convert_to_test_day(log_day: float) -> float:
            return round(float(np.clip(log_day - first_day, -UNBOUNDED_DAY, UNBOUNDED_DAY)), 3)

        ctr = self.statistics.clicks_by_scene / np.maximum(self.statistics.impressions_by_scene, 1)
        return [
            {
                "name": name,
                "start_day": convert_to_test_day(self.metadata.online_day[index]),
                "end_day": convert_to_test_day(self.metadata.offline_day[index]),
                "traffic": _round_setting(self.traffic_weights[index]),
                "bias": round(float(np.clip(self.scene_bias[index] - base_log_odds, -20, 20)), 3),
                "ctr": _round_setting(ctr[index]),
            }
            for index, name in enumerate(self.metadata.scene_names)
        ]


def _compute_smoothed_ctr(statistics: LogStatistics) -> Floats:
    """Return each scene's CTR, shrunk to the overall CTR so that it is never 0 or 1."""
    prior_impressions = _PRIOR_CLICK_COUNT / min(statistics.ctr, 1 - statistics.ctr)
    clicks = statistics.clicks_by_scene + prior_impressions * statistics.ctr
    return clicks / (statistics.impressions_by_scene + prior_impressions)


def _compute_scene_log_odds(statistics: LogStatistics) -> Floats:
    return np.asarray(special.logit(_compute_smoothed_ctr(statistics)))


def _round_setting(value: float) -> float:
    """Round to four significant digits, to keep the scenario file readable."""
    return float(f"{value:.4g}")
