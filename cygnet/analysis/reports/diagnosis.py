"""The data that `diagnose` returns."""

from cygnet.stats.estimates import Estimate, ResultModel


class UpliftGroup(ResultModel):
    """One quintile of the decisions, ordered by predicted uplift.

    Attributes:
        predicted: The mean predicted uplift.
        true: The mean true uplift, from simulating each decision with both actions.
    """

    predicted: float
    true: Estimate


class UpliftReport(ResultModel):
    """How well one controller predicts the uplift of a re-fresh over a re-rank on the device.

    Attributes:
        outcome: The outcome that the uplift is measured in, as text.
        horizon: The outcome is the clicks within this many impressions after the decision. None
            means the clicks in the rest of the session.
        auuc: The area between the Qini curve and the line of a random policy.
        qini: The Qini curve, as pairs of the share of decisions that are re-freshed and the gain
            per decision.
        groups: The quintiles of the decisions, from the highest predicted uplift down.
    """

    outcome: str = ""
    horizon: int | None
    auuc: Estimate
    qini: list[tuple[float, float]]
    groups: list[UpliftGroup]


class DiagnosisReport(ResultModel):
    """Uplift diagnostics of a scenario's controllers, on held-out users.

    Attributes:
        models: The reports of "meta" and "paced".
    """

    models: dict[str, UpliftReport]
