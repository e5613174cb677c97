"""Scale a full rollout to one day of real traffic: its orders and its GPU cost."""

from cygnet.analysis.breakdown import compute_true_lifts
from cygnet.analysis.experiment_data import OVERALL, ExperimentData
from cygnet.analysis.reports.run import DailyImpact
from cygnet.stats.estimates import Estimate
from cygnet.stats.missing_reasons import MissingReason


def compute_impact(experiment: ExperimentData, control: str, arm: str) -> DailyImpact | None:
    """Scale all totals so that the control's sessions equal the real sessions of one day.

    Returns None for a real test, or if the control has no sessions.
    """
    if experiment.scenario is None:
        return None
    session_count = len(experiment.sessions.get_reader("truth", control)("user"))
    if not session_count:
        return None
    scale = (experiment.design.real_sessions_per_day or 0) / session_count

    def compute_daily_total(arm_name: str, column: str) -> float:
        sessions = experiment.sessions.get_reader("truth", arm_name)
        return float(scale * experiment.get_session_weights(sessions) @ sessions(column))

    extra_orders = Estimate.from_reason(MissingReason.NO_ORDERS)
    if "orders_per_user" in experiment.metrics:
        (lift,) = compute_true_lifts(experiment, "orders_per_user", OVERALL, control, arm).to_list()
        control_orders = compute_daily_total(control, "expected_orders")
        extra_orders = lift.map_monotonic(lambda fraction: fraction * control_orders)
    # The column is in the metric's unit, which is per 1,000 sessions.
    gpu_cost = compute_daily_total(arm, "gpu_cost") / 1000
    control_gpu_cost = compute_daily_total(control, "gpu_cost") / 1000
    gpu_count = experiment.design.arms[arm].gpus_needed
    control_gpu_count = experiment.design.arms[control].gpus_needed
    gpu_price = experiment.scenario.fleet.price_per_gpu_day
    return DailyImpact(
        extra_orders=extra_orders,
        gpus_needed=gpu_count,
        provisioned_cost=gpu_count and gpu_count * gpu_price,
        extra_provisioned_cost=(
            (gpu_count - control_gpu_count) * gpu_price if gpu_count and control_gpu_count else None
        ),
        gpu_cost=gpu_cost,
        extra_gpu_cost=gpu_cost - control_gpu_cost,
    )
