"""Compute and store a `Sweep`, for both `sweep` and `demo`."""

from collections.abc import Sequence
from pathlib import Path

from cygnet.analysis.reports.sweep import SweepReport
from cygnet.display.text.tuning import describe_recommendation
from cygnet.execution.workers import Workers
from cygnet.results.sweeps import Sweep
from cygnet.store.directories import ensure_writable
from cygnet.store.manifest import Manifest, ResultKind, compute_fingerprint
from cygnet.tuning.estimated_frontier import confirm_frontier, estimate_frontier
from cygnet.tuning.frontier import simulate_frontier
from cygnet.tuning.response_curve import find_curve, simulate_curves
from cygnet.tuning.sweep_arms import select_points
from scenarios.schema import Scenario

_CURVE_SHARE = 0.7  # The approximate share of a sweep's time that its curves take.


def create_sweep(scenario: Scenario, store: Path, workers: Workers, use_curves: bool) -> Sweep:
    """Compute and store the sweep whose points are the arms of `scenario`.

    Without `use_curves`, each point is simulated. With it, the points are estimated from their
    policies' response curves, and the recommended point is simulated and added.
    """
    ensure_writable(store)
    manifest = Manifest.create(ResultKind.SWEEP, scenario)
    if not use_curves:
        return Sweep.create(store, manifest, scenario, simulate_frontier(scenario, workers))
    _, *point_arms = scenario.arms.values()
    policies = list(dict.fromkeys(arm.policy for arm in point_arms))
    report = _estimate_and_confirm(scenario, policies, store, workers)
    scenario = select_points(scenario, ((point.policy, point.epsilon) for point in report.points))
    manifest = manifest.model_copy(update={"fingerprint": compute_fingerprint(scenario)})
    return Sweep.create(store, manifest, scenario, report)


def _estimate_and_confirm(
    scenario: Scenario, policies: Sequence[str], store: Path, workers: Workers
) -> SweepReport:
    curves = {
        policy: curve for policy in policies if (curve := find_curve(scenario, policy, store))
    }
    if missing_policies := [policy for policy in policies if policy not in curves]:
        curve_workers = workers.with_total_range(0, _CURVE_SHARE)
        curves |= simulate_curves(scenario, missing_policies, store, curve_workers)
        workers = workers.with_total_range(_CURVE_SHARE, 1)
    estimated = estimate_frontier(scenario, [curves[policy] for policy in policies])
    if workers.on_provisional:
        workers.on_provisional(describe_recommendation(estimated.recommended))
    return confirm_frontier(scenario, estimated, workers)
