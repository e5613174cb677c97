"""The report of a sweep: its points, its recommendation and its best fleet."""

from enum import StrEnum, auto

from pydantic import Field, JsonValue

from cygnet.analysis.notices import Notice
from cygnet.analysis.reports.latency import GroupLatency
from cygnet.analysis.reports.run import ServingMetrics
from cygnet.stats.estimates import Estimate, Lift, ResultModel
from cygnet.stats.missing_reasons import MissingReason


class SweepPoint(ResultModel):
    """A full rollout of one policy at one ε, compared with the baseline, policy `device`.

    The daily amounts compare this point on `gpus_needed` GPUs with the baseline on the number of
    GPUs that the baseline needs.

    Attributes:
        policy: The name of the policy.
        epsilon: The re-fresh budget, as a share of decisions.
        is_estimate: Whether the figures come from the policy's response curve and the queue model,
            and not from a simulation of this point.
        refresh_rate: The share of decisions that were re-freshed.
        gain: The lift in clicks per user.
        ctr_gain: The lift in CTR.
        service: The load, latency and cost of serving.
        within_limits: Whether the fleet is never overloaded and every p99 limit is met.
        gpus_needed: The fewest GPUs that serve all its requests within the limits, or None if no
            number of GPUs does.
        extra_orders: The additional orders per day.
        provisioned_cost: The cost per day of all `gpus_needed` GPUs.
        net_value: The value of `extra_orders` minus the cost per day of the additional GPUs. It
            needs the setting `order_value`.
        break_even: The order value below which `net_value` is negative.
        waits: The gain and the latency by class of user and by hour of the day, if simulated.
    """

    policy: str
    epsilon: float
    is_estimate: bool = False
    refresh_rate: float
    gain: Lift
    ctr_gain: Lift
    service: ServingMetrics
    within_limits: bool
    gpus_needed: int | None
    extra_orders: Estimate | None = None
    provisioned_cost: float | None = None
    net_value: Estimate | None = None
    break_even: float | None = None
    waits: tuple[GroupLatency, ...] = ()

    @property
    def needs_simulation(self) -> bool:
        """Whether this is an estimate that cannot be trusted. It is never `within_limits`."""
        return self.gain.reason_code == MissingReason.NEAR_OVERLOAD

    @property
    def objective_values(self) -> dict[str, float]:
        """The benefit and the costs that the choice of ε trades off. A missing value is 0."""
        return {
            "gain": self.gain.value or 0,
            "refresh_rate": self.refresh_rate,
            "p99_ms": self.service.p99_ms or 0,
            "cost": self.service.gpu_cost_per_1000_sessions or 0,
        }


class FleetReason(StrEnum):
    """The rule that selected the best fleet. Comments list each code's values."""

    PROFITABLE = auto()  # baseline_gpus
    PROFIT_NOT_SIGNIFICANT = auto()  # baseline_gpus
    UNPROFITABLE = auto()  # min_break_even
    NO_SIGNIFICANT_ORDER_GAIN = auto()
    STORED_TEXT = auto()  # text: a sentence from an earlier format that matches no other code


class FleetOption(ResultModel):
    """A policy and an ε, on a number of GPUs that keeps them within the limits.

    Attributes:
        policy: The name of the policy.
        epsilon: The re-fresh budget, as a share of decisions.
        gpus: The size of the fleet.
        extra_orders: The additional orders per day, over the baseline on the fleet that it needs.
        net_value: The value of those orders minus the cost per day of the additional GPUs.
        break_even: The order value below which the additional GPUs cost more than they earn. For
            the best fleet, it is the order value below which a smaller fleet is better.
        reason: Why this is the best fleet, as text.
        reason_code: The rule that selected it, or None for an option that was not selected.
        reason_values: The values that go with `reason_code`.
    """

    policy: str
    epsilon: float
    gpus: int
    extra_orders: Estimate
    net_value: Estimate
    break_even: float | None
    reason: str = ""
    reason_code: FleetReason | None = None
    reason_values: dict[str, JsonValue] = Field(default_factory=dict)


class RecommendationReason(StrEnum):
    """The rule that gave a sweep's recommendation. Comments list each code's values."""

    # Ship a policy at an ε above 0. `alternative_epsilon` is a smaller ε that may be as good.
    SHIP = auto()  # fraction_of_best, point_count, gain, p99_ms, alternative_epsilon

    # Ship no re-fresh.
    ALL_EXCEED_LIMITS = auto()  # smallest_epsilon, gpus_needed
    ALL_LOSE_CLICKS = auto()
    ALL_LOSE_ORDERS = auto()
    NO_RELEVANT_GAIN = auto()  # margin

    # Nothing can be recommended.
    NO_SHIPPABLE_POINT = auto()
    NO_SIGNIFICANT_GAIN = auto()  # has_replicates, losing_points: a list of [policy, ε]
    FLEET_TOO_SMALL = auto()  # gpus_needed
    LIMIT_UNREACHABLE = auto()  # p99_ms, worst_hour
    NEEDS_SIMULATION = auto()  # Only for an estimate.

    STORED_TEXT = auto()  # text: a sentence from an earlier format that matches no other code


class Recommendation(ResultModel):
    """The policy and ε to ship on the scenario's fleet.

    Attributes:
        policy: The policy, or None if nothing can be recommended. "device" means no re-fresh.
        epsilon: Its re-fresh budget, or None if nothing can be recommended.
        is_estimate: Whether no full simulation has confirmed it yet.
        reason: The recommendation and its caveats, as text.
        reason_code: The rule that gave the recommendation.
        reason_values: The values that go with `reason_code`.
        caveats: What qualifies the recommendation.
        best_fleet: The point and fleet with the highest net value. It needs the setting
            `order_value`.
    """

    policy: str | None = None
    epsilon: float | None = None
    is_estimate: bool = False
    reason: str = ""
    reason_code: RecommendationReason
    reason_values: dict[str, JsonValue] = Field(default_factory=dict)
    caveats: tuple[Notice, ...] = ()
    best_fleet: FleetOption | None = None


class SweepReport(ResultModel):
    """The ε frontier of each policy, and the recommendation.

    Attributes:
        cloud: The cloud model of every point.
        recommended: The policy and ε to ship.
        replicates: The number of replicates that the gains span, or None if it was not stored.
            The serving metrics are from the first replicate.
        warnings: `notices` as text.
        notices: The warnings, as codes with values.
        baseline: The point of policy `device`, which never re-freshes.
        points: One point for each policy and ε.
    """

    cloud: str
    recommended: Recommendation
    replicates: int | None = None
    warnings: list[str] = Field(default_factory=list)
    notices: list[Notice] = Field(default_factory=list)
    baseline: SweepPoint
    points: list[SweepPoint]
