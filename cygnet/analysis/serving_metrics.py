"""Summarize an arm's hourly load and latency. Only this module checks the serving limits."""

import numpy as np
import pandas as pd

from cygnet.analysis.reports.run import ServingMetrics
from cygnet.analysis.sessions import ColumnReader
from scenarios.schema import Scenario
from sim.arrays import Bools, Floats
from sim.clock import HOUR_S

LATENCY_QUANTILES = {"p50_ms": 0.5, "p95_ms": 0.95, "p99_ms": 0.99}
_MIN_DECISIONS_PER_HOUR = 100
_COUNT_COLUMNS = ("decisions", "reranks", "refreshes", "cloud_requests", "timeouts", "fallbacks")


def compute_hourly_counts(
    scenario: Scenario, sessions: ColumnReader, weight: Floats | int = 1
) -> pd.DataFrame:
    """Return event counts by the hour in which a session starts. Shards' counts can be added."""
    hour_indices = (sessions("start_s") / HOUR_S).astype(int)
    columns = {
        "sessions": np.ones(len(hour_indices)),
        **{name: sessions(name) for name in _COUNT_COLUMNS},
        "bytes": sessions("items_received") * float(scenario.serving.item_bytes),
    }
    counts = {
        name: np.bincount(hour_indices, weight * column, 24 * scenario.days)
        for name, column in columns.items()
    }
    return pd.DataFrame(counts, dtype=int)


def mark_limit_violations(scenario: Scenario, hours: pd.DataFrame) -> Bools:
    """Return whether each hour has traffic, and overloads the fleet or exceeds a p99 limit."""
    meets_limit = np.array([scenario.is_within_p99_limit(p99) for p99 in hours["p99_ms"]], bool)
    meets_limit &= np.asarray(hours.get("classes_fit", True), bool)
    is_overloaded = hours["utilisation"].to_numpy() >= 1
    return np.asarray(_mark_active_hours(hours) & (is_overloaded | ~meets_limit))


def find_worst_hour(hours: pd.DataFrame) -> pd.Series[float]:
    """Return the row with the highest p99 latency."""
    return _find_max_row(hours, "p99_ms", "utilisation", "requests_per_s")


def summarize_serving(scenario: Scenario, hours: pd.DataFrame, gpu_cost: float) -> ServingMetrics:
    """Summarize one view and arm. `gpu_cost` is the sum of its sessions' column of that name."""
    busiest = _find_max_row(hours, "utilisation", "requests_per_s")
    worst = find_worst_hour(hours)
    has_latency = not np.isnan(worst["p99_ms"])
    meets_p99_limit = None
    if has_latency:
        meets_class_limits = bool(np.all(hours[_mark_active_hours(hours)].get("classes_fit", True)))
        meets_p99_limit = scenario.is_within_p99_limit(worst["p99_ms"]) and meets_class_limits
    totals = hours[["sessions", "bytes", *_COUNT_COLUMNS]].sum()
    cloud_order_count = (
        totals["decisions"] - totals["reranks"] - totals["refreshes"] + totals["fallbacks"]
    )
    busy_hours = hours[hours["decisions"] >= _MIN_DECISIONS_PER_HOUR]

    def compute_rate(numerator: float, denominator_column: str) -> float | None:
        denominator = totals[denominator_column]
        return numerator / denominator if denominator else None

    return ServingMetrics(
        busiest_hour=int(busiest["hour"]),
        requests_per_s=busiest["requests_per_s"],
        utilisation=busiest["utilisation"] if np.isfinite(busiest["utilisation"]) else None,
        worst_hour=int(worst["hour"]) if has_latency else None,
        **{name: worst[name] if has_latency else None for name in LATENCY_QUANTILES},
        meets_p99_limit=meets_p99_limit,
        timeout_rate=compute_rate(totals["timeouts"], "cloud_requests"),
        fallback_rate=compute_rate(totals["fallbacks"], "decisions"),
        bytes_per_session=compute_rate(totals["bytes"], "sessions"),
        gpu_cost_per_1000_sessions=compute_rate(gpu_cost, "sessions"),
        cloud_rate=compute_rate(cloud_order_count, "decisions"),
        device_rate=compute_rate(totals["reranks"], "decisions"),
        refresh_rate=compute_rate(totals["refreshes"], "decisions"),
        peak_refresh_rate=max(busy_hours["refreshes"] / busy_hours["decisions"], default=None),
    )


def _find_max_row(hours: pd.DataFrame, *sort_columns: str) -> pd.Series[float]:
    return hours[_mark_active_hours(hours)].sort_values(list(sort_columns), kind="stable").iloc[-1]


def _mark_active_hours(hours: pd.DataFrame) -> Bools:
    """Return whether each hour has traffic, or all True for a segment that has no users."""
    has_traffic = hours["requests_per_s"].to_numpy() > 0
    return has_traffic if has_traffic.any() else np.ones_like(has_traffic)
