"""Find the stored response curves and sweeps of a scenario, and start jobs for missing ones."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from cygnet.analysis.reports.curve import ResponseCurve
from cygnet.analysis.reports.sweep import SweepPoint, SweepReport
from cygnet.display.text import add_text
from cygnet.results.sweeps import Sweep, find_matching_sweeps
from cygnet.store.lookup import SWEEPS_DIRECTORY
from cygnet.store.versions import compute_code_version
from cygnet.tuning.estimated_frontier import CANDIDATE_EPSILONS, estimate_frontier
from cygnet.tuning.response_curve import build_curve_scenario, find_curve
from cygnet.tuning.sweep_arms import DEFAULT_SWEEP_EPSILONS
from dashboard import job_control, run_store
from scenarios.schema import Scenario


def load_estimates(
    scenario: Scenario, policy: str, epsilons: Sequence[float] = CANDIDATE_EPSILONS
) -> SweepReport | None:
    """Return the estimated frontier of `policy`, or None if the store has no response curve."""
    curve = find_curve(scenario, policy, _get_sweep_store(), run_store.is_read_only())
    return _estimate_frontier(scenario, curve, tuple(epsilons)) if curve else None


def poll_estimates(scenario: Scenario, policy: str, slot: str) -> SweepReport | None:
    """Return `load_estimates`, or None while a job in `slot` simulates the response curve."""
    report = load_estimates(scenario, policy)
    if report or run_store.is_read_only():
        job_control.release_slot(slot)
        return report
    # Scenarios that share the curve also share its job, so typing another fleet restarts nothing.
    curve_scenario = build_curve_scenario(scenario, [policy])
    loaded: SweepReport | None = job_control.poll_job_result(
        slot,
        "background",
        f"Simulating the response curve of {policy}",
        "curve",
        lambda job: load_estimates(scenario, policy),
        scenario=curve_scenario.model_dump(mode="json"),
        policy=policy,
        store=_get_sweep_store(),
    )
    return loaded


def load_simulated_points(scenario: Scenario) -> dict[tuple[str, float], SweepPoint]:
    """Return the simulated points of all stored sweeps of `scenario`, by policy and ε."""
    return {
        (point.policy, point.epsilon): point
        for sweep in _list_current_sweeps(scenario)
        for point in sweep.report.points
        if not point.is_estimate
    }


def find_sweep(scenario: Scenario, policy: str) -> Sweep | None:
    """Return the newest sweep of `policy` alone that covers all of ε, if there is one.

    A read-only store falls back to the largest sweep that includes `policy`.
    """
    sweeps = [
        sweep
        for sweep in _list_current_sweeps(scenario)
        if any(point.policy == policy for point in sweep.report.points)
    ]
    for sweep in sweeps:
        points = sweep.report.points
        covers_all_epsilons = {point.epsilon for point in points} >= set(DEFAULT_SWEEP_EPSILONS)
        if covers_all_epsilons and all(point.policy == policy for point in points):
            return sweep
    if run_store.is_read_only():
        return max(sweeps, key=lambda sweep: len(sweep.report.points), default=None)
    return None


def poll_sweep(
    scenario: Scenario, policy: str, slot: str, epsilon: float | None = None
) -> Sweep | None:
    """Return a sweep once its job in `slot` is done: of one `epsilon`, or else the default one."""
    sweep_path = job_control.poll_job_result(
        slot,
        "background" if epsilon is None else "point",
        "Confirming the recommendation" if epsilon is None else "Simulating this point",
        "sweep",
        # With the scenario's own name, `cygnet export NAME` would mistake it for the user's sweep.
        scenario=scenario.model_dump(mode="json") | {"name": "dashboard"},
        policies=[policy],
        epsilons=None if epsilon is None else [epsilon],
        out=run_store.get_directory(),
    )
    return Sweep.read(sweep_path) if sweep_path else None


def _get_sweep_store() -> Path:
    return run_store.get_directory() / SWEEPS_DIRECTORY


@st.cache_resource(
    max_entries=256,
    show_spinner=False,
    hash_funcs={
        Scenario: Scenario.model_dump_json,
        ResponseCurve: lambda curve: curve.model_dump_json(exclude={"latency_table"}),
    },
)
def _estimate_frontier(
    scenario: Scenario, curve: ResponseCurve, epsilons: tuple[float, ...]
) -> SweepReport:
    return add_text(estimate_frontier(scenario, [curve], epsilons))


def _list_current_sweeps(scenario: Scenario) -> list[Sweep]:
    """Return the sweeps of one code version, since points of two versions are not comparable.

    That is the running version, or in a read-only store the version of the newest sweep.
    """
    sweeps = find_matching_sweeps(scenario, run_store.get_directory())
    if sweeps and run_store.is_read_only():
        code_version = sweeps[0].manifest.code
    else:
        code_version = compute_code_version()
    return [sweep for sweep in sweeps if sweep.manifest.code == code_version]
