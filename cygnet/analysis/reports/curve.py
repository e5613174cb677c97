"""A response curve: what a policy gains and spends at each ε, on a fleet without queueing."""

from cygnet.analysis.reports.run import ServingMetrics
from cygnet.stats.estimates import Lift, ResultModel


class CurveKnot(ResultModel):
    """The full rollout at one ε. Lifts are over policy `device`, and span the replicates.

    Attributes:
        epsilon: The re-fresh budget.
        refreshes_per_session: The mean over the sessions that showed a page.
        refresh_count_std: The standard deviation of those sessions' numbers of re-freshes.
        lifts: By metric: "clicks_per_user", "ctr" and, if the world has orders, "orders_per_user".
        service: The rates of the mechanisms, and the data volume.
    """

    epsilon: float
    refreshes_per_session: float
    refresh_count_std: float
    lifts: dict[str, Lift]
    service: ServingMetrics


class ResponseCurve(ResultModel):
    """All that an estimate needs from the simulation, for one policy.

    Attributes:
        policy: The name of the policy.
        replicates: The number of replicates that the lifts span.
        baseline: The rollout of policy `device`.
        knots: The policy's rollouts, in ascending order of ε from 0 to 1.
        orders_per_session: The baseline's expected orders, or None if the world has no orders.
        latency_table: The fields of one GPU replica's `LatencyTable`.
    """

    policy: str
    replicates: int
    baseline: CurveKnot
    knots: list[CurveKnot]
    orders_per_session: float | None
    latency_table: dict[str, list[float] | list[list[float]]]
