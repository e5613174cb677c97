"""The sentences that describe the result of `calibrate`."""

from collections.abc import Iterable
from typing import NamedTuple

from cygnet.analysis.reports.calibration import (
    Assumption,
    CalibrationReport,
    FitMeasure,
    FitMeasureKey,
    FittedWorldSummary,
    ParameterEstimate,
)
from cygnet.display.formatting import (
    MISSING_VALUE_TEXT,
    format_count,
    format_interval,
    format_number,
)
from cygnet.display.text.types import TextFields


class _MeasureFormat(NamedTuple):
    name_template: str
    value_template: str
    statistic_format: str = ""
    missing_text: str = MISSING_VALUE_TEXT


_MEASURE_FORMATS: dict[str, _MeasureFormat] = {
    FitMeasureKey.CTR: _MeasureFormat("CTR", "{:+z.1%}", ".2%"),
    FitMeasureKey.SCENE_CTR: _MeasureFormat(
        "CTR of {scenes}", "correlation {:.3f}", missing_text="too few to compare"
    ),
    FitMeasureKey.HOURLY_TRAFFIC: _MeasureFormat(
        "Traffic by hour", "correlation {:.3f}", missing_text="too few to compare"
    ),
    FitMeasureKey.IMPRESSIONS_PER_USER: _MeasureFormat(
        "Impressions per user (median)", "KS distance {:.3f}", ",.0f"
    ),
    FitMeasureKey.SESSION_DEPTH: _MeasureFormat("Session depth", "{:+z.1%}", ".2f"),
}

_ASSUMPTION_TEXTS = {
    Assumption.RETRIEVAL: (
        "how retrieval responds to a session's clicks, and which candidates were never shown"
    ),
    Assumption.DWELL_LOYALTY_AND_ABANDONMENT: (
        "dwell time, loyalty, and how soon users abandon a slow page"
    ),
    Assumption.PREFERENCES_AND_ITEMS: (
        "user preferences, session intent and the items, which are all generated"
    ),
    Assumption.SCENE_THEMES: (
        "each scene's theme, and how well its items predict it (scenes.relatedness)"
    ),
    Assumption.FATIGUE_LOYALTY_AND_ABANDONMENT: (
        "fatigue, loyalty, and how soon users abandon a slow page"
    ),
    Assumption.INFRASTRUCTURE: "networks, phones and GPU service times",
    Assumption.POSITION_BIAS: "position bias and the page size",
    Assumption.DAILY_CYCLE: "the daily cycle, because the log has dates but no times",
}


def format_parameter_estimate(estimate: ParameterEstimate) -> str:
    """Return text such as `1.500 [1.400, 1.600]` or `1.500, assumed`."""
    if estimate.assumed:
        return f"{format_number(estimate.value, 3)}, assumed"
    return format_interval(estimate, ".3f")


def describe_holdout_split(report: CalibrationReport) -> str:
    """Return the title of the table of fit measures."""
    return (
        f"Fitted on {format_count(report.fitted_days, 'day')}, and checked on the next "
        f"{format_count(report.held_out_days, 'day')}"
    )


def describe_fitted_world(report: CalibrationReport) -> list[str]:
    """Return the fitted world's size and AUC, or else that user preferences are assumed."""
    if report.held_out_auc is None:
        return [
            "User preferences are assumed, and each verdict will say so. Fitting them needs a log "
            "with items."
        ]
    auc = format_interval(report.held_out_auc, ".3f")
    return [report.learned, f"The click model's AUC on the held-out days is {auc}."]


def describe_assumptions(assumptions: Iterable[Assumption]) -> list[str]:
    """Return a noun phrase for each assumption."""
    return [_ASSUMPTION_TEXTS[assumption] for assumption in assumptions]


def format_scenario_header(
    assumptions: Iterable[Assumption], has_fitted_directory: bool
) -> list[str]:
    """Return the comment lines that start a calibrated scenario's file."""
    lines = ["# Calibrated from a log. This file contains only aggregates."]
    if has_fitted_directory:
        lines.append(
            "# The directory learned.folder has the log's users and items, and is as private as "
            "the log."
        )
    lines.append("# The log does not determine these, so they are assumed:")
    return [*lines, *(f"#   {text}" for text in describe_assumptions(assumptions))]


def _describe_world_summary(summary: FittedWorldSummary) -> str:
    if summary.category_column:
        category_source = f"from the column '{summary.category_column}'"
    else:
        category_source = "inferred from which users were shown which items"
    category_noun = "category" if summary.category_count == 1 else "categories"
    return (
        f"The fitted world has {format_count(summary.user_count, 'user')}, and "
        f"{format_count(summary.item_count, 'item')} in {summary.category_count} {category_noun} "
        f"{category_source}. An item with fewer than {summary.low_support_threshold} impressions "
        "in the log has low support."
    )


def _add_measure_text(measure: FitMeasure, key: str, scene_count: int) -> FitMeasure:
    formats = _MEASURE_FORMATS[key]

    def format_statistic(statistic: float | None) -> str:
        return "" if statistic is None else format(statistic, formats.statistic_format)

    if measure.value is None:
        value_text = formats.missing_text
    else:
        value_text = formats.value_template.format(measure.value)
    fields = {
        "name": formats.name_template.format(scenes=format_count(scene_count, "scene")),
        "log": format_statistic(measure.log_value),
        "simulated": format_statistic(measure.simulated_value),
        "text": value_text,
    }
    return measure.model_copy(update=fields)


def _get_report_text_fields(report: CalibrationReport) -> dict[str, object]:
    return {
        "learned": _describe_world_summary(report.fitted_world) if report.fitted_world else "",
        "defaults": describe_assumptions(report.assumptions),
        "measures": {
            key: _add_measure_text(measure, key, len(report.scenes))
            for key, measure in report.measures.items()
        },
    }


TEXT_FIELDS: TextFields = {CalibrationReport: _get_report_text_fields}
