"""The Budget page's figures for the selected ε: simulated if they are stored, or else estimated."""

import streamlit as st

from cygnet.analysis.reports.sweep import SweepPoint
from cygnet.display import glossary
from cygnet.display.formatting import (
    format_count,
    format_daily_estimate,
    format_lift,
    format_optional,
)
from cygnet.tuning.estimated_frontier import CANDIDATE_EPSILONS
from dashboard import job_control, run_store, sweep_store
from dashboard.text import escape_markdown
from scenarios.schema import Scenario

# The label, format and tooltip of each of `SweepPoint.objective_values`.
_OBJECTIVES = {
    "gain": (
        "Gain in clicks",
        "+z.2%",
        "The lift in clicks per user, over re-ranking on the phone without any re-fresh.",
    ),
    "refresh_rate": (
        "Re-fresh rate",
        ".1%",
        f"The share of later pages that are re-freshed. {glossary.REFRESH.definition}",
    ),
    "p99_ms": ("p99 latency (ms)", ",.0f", glossary.P99_LATENCY.definition),
    "cost": (
        "GPU cost per 1k",
        ".4f",
        "The cost of 1,000 sessions, at the scenario's price for one GPU hour.",
    ),
}


def render_point_estimate(scenario: Scenario, policy: str, epsilon: float) -> None:
    """Render the point's figures, and simulate it if its estimate cannot be trusted."""
    figures_container = st.container()
    point = sweep_store.load_simulated_points(scenario).get((policy, epsilon))
    point = point or _estimate_point(scenario, policy, epsilon)
    if point and point.needs_simulation and not run_store.is_read_only():
        sweep = sweep_store.poll_sweep(scenario, policy, "point", epsilon)
        point = sweep.report.points[0] if sweep else point
    else:
        job_control.release_slot("point")

    with figures_container:
        if point is None or point.needs_simulation:
            st.markdown(":gray-badge[Not yet simulated]")
            _render_objectives({})
            if point:
                st.caption(f"There is no estimate, because {point.gain.reason}.")
            return
        st.markdown(_format_source_badge(scenario, point))
        _render_objectives(point.objective_values)
        sentences = [
            escape_markdown(f"Gain {format_lift(point.gain)}."),
            _describe_capacity(point, scenario.fleet.gpus),
        ]
        if point.net_value:
            net_value = format_daily_estimate(point.net_value, "a day")
            sentences.append(escape_markdown(f"Net value {net_value}."))
        st.caption(" ".join(sentences))


def _estimate_point(scenario: Scenario, policy: str, epsilon: float) -> SweepPoint | None:
    """Return the estimate at `epsilon`, from the frontier on screen if that has the point."""
    epsilons = CANDIDATE_EPSILONS if epsilon in CANDIDATE_EPSILONS else (epsilon,)
    report = sweep_store.load_estimates(scenario, policy, epsilons)
    return report.points[epsilons.index(epsilon)] if report else None


def _format_source_badge(scenario: Scenario, point: SweepPoint) -> str:
    if point.is_estimate:
        return ":orange-badge[Estimated from the response curve]"
    return f":green-badge[Simulated in full, in {format_count(scenario.replicates, 'replicate')}]"


def _render_objectives(values: dict[str, float]) -> None:
    cells = [*st.columns(2), *st.columns(2)]
    for cell, (name, (label, pattern, tooltip)) in zip(cells, _OBJECTIVES.items(), strict=True):
        cell.metric(label, format_optional(values.get(name), pattern), help=tooltip)


def _describe_capacity(point: SweepPoint, gpu_count: int) -> str:
    """Return Markdown that says whether `gpu_count` GPUs can serve `point` within the limits."""
    fleet = f"your {format_count(gpu_count, 'GPU')}"
    required_gpu_count = point.gpus_needed
    if not point.within_limits:
        advice = (
            f"It needs {required_gpu_count}."
            if required_gpu_count
            else "No number of GPUs meets them."
        )
        return f":red[Exceeds the limits] on {fleet}. {advice}"
    if required_gpu_count and required_gpu_count <= gpu_count:
        return f"Within the limits on {fleet}, of which it needs {required_gpu_count}."
    text = f"Within the limits on {fleet}, because it re-freshes less at peak load."
    return (
        f"{text} Serving every re-fresh needs {required_gpu_count}." if required_gpu_count else text
    )
