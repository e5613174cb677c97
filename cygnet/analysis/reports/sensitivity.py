"""How a lift depends on the value of one setting."""

from enum import StrEnum, auto

from pydantic import Field, JsonValue

from cygnet.stats.estimates import Lift, ResultModel


class SensitivityReason(StrEnum):
    """The conclusion about a lift's sign across the values of a setting."""

    SIGN_HOLDS = auto()  # The lift is significant, with the same sign, at every value.
    SIGN_FLIPS = auto()
    SIGN_UNCERTAIN = auto()
    NO_EFFECT = auto()  # The lift is identical at every value.
    SINGLE_VALUE = auto()
    DIFFERENT_RANKERS = auto()  # Withheld, because a fitted world cannot compare rankers.
    STORED_TEXT = auto()  # A sentence from an earlier format that matches no other code.


class RobustnessCheck(ResultModel):
    """Whether a lift's sign holds across `scenes.relatedness`, which a log cannot identify.

    Attributes:
        holds: Whether the full rollout's lift is significant, with one sign, at every value.
        lifts: The lift in clicks per user, by the value of `scenes.relatedness`.
        text: The check as text.
        reason_code: The conclusion.
        reason_values: If the sign holds, `users_needed` and `days` may give the size of a real test
            that would detect the smallest lift. For `STORED_TEXT`, `text` is the stored sentence.
    """

    holds: bool
    lifts: dict[str, Lift]
    text: str = ""
    reason_code: SensitivityReason
    reason_values: dict[str, JsonValue] = Field(default_factory=dict)


class SensitivityPoint(ResultModel):
    """An arm's full rollout against the control's, at one value of the setting.

    Attributes:
        setting: The value, as text.
        arm: The name of the arm.
        ctr_lift: The lift in CTR.
        clicks_lift: The lift in clicks per user.
    """

    setting: str
    arm: str
    ctr_lift: Lift
    clicks_lift: Lift


class SensitivityReport(ResultModel):
    """Each arm's lifts at several values of one setting.

    Attributes:
        key: The dotted key of the setting.
        control: The arm that the lifts are relative to.
        conclusions: By arm, the conclusion as text.
        conclusion_codes: By arm, the conclusion about the lift in clicks per user.
        points: One point for each value and arm.
    """

    key: str
    control: str
    conclusions: dict[str, str] = Field(default_factory=dict)
    conclusion_codes: dict[str, SensitivityReason]
    points: list[SensitivityPoint]


def get_clicks_lifts(points: list[SensitivityPoint], arm: str) -> dict[str, Lift]:
    """Return the lift of `arm` in clicks per user, by the value of the setting."""
    return {point.setting: point.clicks_lift for point in points if point.arm == arm}
