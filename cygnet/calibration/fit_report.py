"""Compare the log's held-out days with a simulation of them, and assemble the report."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.calibration import CalibrationNotice
from cygnet.analysis.reports.calibration import (
    CalibrationReport,
    FitMeasure,
    FitMeasureKey,
    SceneFit,
)
from cygnet.calibration.log_preparation import CalibrationLog
from cygnet.calibration.log_statistics import LogStatistics
from cygnet.calibration.moment_matching import HoldoutPrediction
from cygnet.calibration.scenario_file import ScenarioFile
from cygnet.calibration.scenario_fit import ScenarioFit
from sim.arrays import Floats

MIN_SCENE_IMPRESSIONS = 500
# The thresholds at which a measure counts as close.
_MAX_CTR_ERROR = 0.03
_MIN_SCENE_CTR_CORRELATION = 0.9
_MIN_HOURLY_TRAFFIC_CORRELATION = 0.95
_MAX_KS_DISTANCE = 0.1
_MAX_SESSION_DEPTH_ERROR = 0.1
# The thresholds of warnings.
_MIN_TRAFFIC_RATIO = 0.8
_MAX_TRAFFIC_RATIO = 1.25
_DEEP_SESSION_IMPRESSIONS = 60
_MAX_DEEP_SESSION_SHARE = 0.1


def build_calibration_report(
    log: CalibrationLog, fit: ScenarioFit, holdout: HoldoutPrediction, scenario: ScenarioFile
) -> CalibrationReport:
    """Return the report, with its text fields empty. `fit` is the final fit, to all days."""
    scenes = _compare_scene_ctrs(log, holdout.ctr_by_scene)
    measures = _compute_fit_measures(log.held_out_statistics, holdout.statistics, scenes)
    if not log.has_time_of_day:
        del measures[FitMeasureKey.HOURLY_TRAFFIC]
    preference_report = fit.preferences.report
    return CalibrationReport(
        path=scenario.path,
        yaml=scenario.text,
        folder=preference_report.directory,
        fitted_world=preference_report.summary,
        held_out_auc=holdout.auc,
        strengths=fit.preferences.list_parameter_estimates(scenario.settings["behaviour"]),
        fitted_days=log.held_out_days.start,
        held_out_days=len(log.held_out_days),
        measures=measures,
        scenes=scenes,
        hourly={
            "log": log.held_out_statistics.hourly_traffic_shares.tolist(),
            "simulated": holdout.statistics.hourly_traffic_shares.tolist(),
        },
        assumptions=scenario.assumptions,
        theme_assumed=scenario.assumed_theme_scenes,
        notices=[
            *log.notices,
            *scenario.notices,
            *preference_report.notices,
            *_iter_fit_notices(log, fit),
        ],
    )


def _compare_scene_ctrs(log: CalibrationLog, simulated_ctr: Floats) -> list[SceneFit]:
    """Return the scenes with `MIN_SCENE_IMPRESSIONS` in both the training and held-out days."""
    impressions = log.held_out_statistics.impressions_by_scene
    min_impressions = np.minimum(log.training_statistics.impressions_by_scene, impressions)
    is_comparable = (min_impressions >= MIN_SCENE_IMPRESSIONS) & np.isfinite(simulated_ctr)
    return [
        SceneFit(
            scene=log.metadata.scene_names[index],
            impressions=impressions[index],
            ctr=log.held_out_statistics.clicks_by_scene[index] / impressions[index],
            simulated_ctr=simulated_ctr[index],
        )
        for index in np.flatnonzero(is_comparable)
    ]


def _compute_fit_measures(
    logged: LogStatistics, simulated: LogStatistics, scenes: list[SceneFit]
) -> dict[str, FitMeasure]:
    return {
        FitMeasureKey.CTR: _measure_relative_error(logged.ctr, simulated.ctr, _MAX_CTR_ERROR),
        FitMeasureKey.SCENE_CTR: _measure_correlation(
            np.array([scene.ctr for scene in scenes]),
            np.array([scene.simulated_ctr for scene in scenes]),
            _MIN_SCENE_CTR_CORRELATION,
        ),
        FitMeasureKey.HOURLY_TRAFFIC: _measure_correlation(
            logged.hourly_traffic_shares,
            simulated.hourly_traffic_shares,
            _MIN_HOURLY_TRAFFIC_CORRELATION,
        ),
        FitMeasureKey.IMPRESSIONS_PER_USER: _measure_ks_distance(
            logged.impressions_by_user, simulated.impressions_by_user
        ),
        FitMeasureKey.SESSION_DEPTH: _measure_relative_error(
            float(logged.session_depths.mean()),
            float(simulated.session_depths.mean()),
            _MAX_SESSION_DEPTH_ERROR,
        ),
    }


def _measure_relative_error(logged: float, simulated: float, max_error: float) -> FitMeasure:
    error = simulated / logged - 1 if logged else None
    return FitMeasure(
        value=error,
        close=None if error is None else abs(error) <= max_error,
        log_value=logged,
        simulated_value=simulated,
    )


def _measure_correlation(logged: Floats, simulated: Floats, min_correlation: float) -> FitMeasure:
    """Return the Pearson correlation. It needs three points, and neither side may be constant."""
    if len(logged) < 3 or not (np.ptp(logged) and np.ptp(simulated)):
        return FitMeasure(value=None, close=None)
    correlation = float(np.corrcoef(logged, simulated)[0, 1])
    return FitMeasure(value=correlation, close=correlation >= min_correlation)


def _measure_ks_distance(logged: Floats, simulated: Floats) -> FitMeasure:
    """Return the Kolmogorov–Smirnov distance between two samples, with their medians."""
    distance = float(stats.ks_2samp(logged, simulated, method="asymp").statistic)
    return FitMeasure(
        value=distance,
        close=distance <= _MAX_KS_DISTANCE,
        log_value=float(np.median(logged)),
        simulated_value=float(np.median(simulated)),
    )


def _iter_fit_notices(log: CalibrationLog, fit: ScenarioFit) -> Iterator[Notice]:
    """Yield a warning for each property of the log that the scenario does not reproduce."""
    training, held_out = log.training_statistics, log.held_out_statistics
    traffic_ratio = (held_out.impression_count / held_out.hour_count) / (
        training.impression_count / training.hour_count
    )
    if not _MIN_TRAFFIC_RATIO < traffic_ratio < _MAX_TRAFFIC_RATIO:
        yield create_notice(CalibrationNotice.HELD_OUT_TRAFFIC_DIFFERS, ratio=traffic_ratio)

    mean_bias = np.average(fit.scene_bias, weights=fit.statistics.impressions_by_scene)
    yield from fit.preferences.check_scene_bias(float(mean_bias))

    deep_session_share = np.mean(fit.statistics.session_depths > _DEEP_SESSION_IMPRESSIONS)
    if deep_session_share > _MAX_DEEP_SESSION_SHARE:
        yield create_notice(CalibrationNotice.DEEP_SESSIONS, depth=_DEEP_SESSION_IMPRESSIONS)
