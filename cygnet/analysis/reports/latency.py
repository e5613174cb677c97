"""Gain and latency by class of user and by hour of the day."""

from cygnet.stats.estimates import Lift, ResultModel


class GroupLatency(ResultModel):
    """One network class, phone class or hour of the day, in an arm's full rollout.

    Attributes:
        by: "network", "phone" or "hour_of_day".
        group: The name of the class, or the hour.
        gain: The lift in clicks per user.
        refresh_rate: The share of decisions that are re-freshed.
        timeout_rate: The share of cloud requests that time out.
        p99_ms: The p99 latency in the group's worst hour.
        limit_ms: The group's own p99 limit, if it has one.
    """

    by: str
    group: str
    gain: Lift
    refresh_rate: float | None
    timeout_rate: float | None
    p99_ms: float | None
    limit_ms: float | None


class LatencyReport(ResultModel):
    """Each arm's groups, from the first replicate.

    Attributes:
        control: The arm that gains are relative to.
        arms: The groups, by arm.
    """

    control: str
    arms: dict[str, tuple[GroupLatency, ...]]
