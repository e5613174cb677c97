"""User preferences are either fitted to a log or assumed. Only this package tests which."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from cygnet.calibration.future_calendar import FutureCalendar
from cygnet.calibration.log_preparation import CalibrationLog
from cygnet.calibration.preferences.assumed import AssumedPreferences
from cygnet.calibration.preferences.base import PreferencePair
from cygnet.calibration.preferences.fitted import fit_preferences
from cygnet.execution.workers import Workers
from scenarios.errors import InputError
from scenarios.messages import Parameter


def get_fitted_directory(scenario_path: Path) -> Path:
    """Return where the fitted world of the scenario file `scenario_path` is stored."""
    return scenario_path.with_suffix(".learned")


def open_preferences(
    log: CalibrationLog,
    calendar: FutureCalendar | None,
    scenario_path: Path | None,
    workers: Workers,
) -> AbstractContextManager[PreferencePair]:
    """Fit user preferences if `log` has items, and otherwise assume them.

    The preferences can be simulated until the context exits. Call `store` before then to keep them.

    Raises:
        InputError: The fit fails, or `calendar` lists items and `log` has none.
    """
    item_pools = calendar.item_pools if calendar else []
    if len(log.item_ids):
        output_directory = get_fitted_directory(scenario_path) if scenario_path else None
        return fit_preferences(log, item_pools, output_directory, workers)
    if any(item_pools):
        raise InputError(
            t"lists items, which needs a log with items and {Parameter('tastes', 'learned')}.",
            parameter="calendar",
        )
    return nullcontext(PreferencePair(AssumedPreferences(), AssumedPreferences()))
