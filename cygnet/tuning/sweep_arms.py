"""Build the arms of a sweep: a baseline, and one arm for each policy and ε."""

from collections.abc import Iterable, Sequence

from pydantic import ValidationError

from scenarios.arms import Arm
from scenarios.errors import InputError, format_suggestion
from scenarios.messages import Parameter
from scenarios.models import PLUGIN_PREFIX
from scenarios.policies import list_policies_with
from scenarios.schema import Scenario

BASELINE_ARM_NAME = "device"
DEFAULT_SWEEP_EPSILONS = (0.0, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
DEFAULT_SWEEP_POLICIES = ("paced",)
MAX_POINT_COUNT = 49
_SWEEPABLE_POLICIES = list_policies_with("is_sweepable")


def format_arm_name(policy: str, epsilon: float | None) -> str:
    """Return the name that a sweep's stored scenario gives to the arm of one point."""
    return f"{policy} {epsilon}"


def select_points(scenario: Scenario, points: Iterable[tuple[str, float]]) -> Scenario:
    """Return `scenario` with the baseline's arm, and an arm for each policy and ε of `points`."""
    template = scenario.arm_to_tune
    arms = {BASELINE_ARM_NAME: template.with_policy("device")}
    for policy, epsilon in points:
        arms[format_arm_name(policy, epsilon)] = template.with_policy(policy, epsilon)
    return scenario.model_copy(update={"arms": arms})


def build_sweep_arms(
    scenario: Scenario, epsilons: Sequence[float | str], policies: Sequence[str]
) -> dict[str, Arm]:
    """Return the baseline arm, followed by each policy's arms in ascending order of ε.

    Every arm has the models of `scenario.arm_to_tune`.

    Raises:
        InputError: A policy cannot be swept, an ε is not from 0 to 1, or the number of points is
            not from 1 to `MAX_POINT_COUNT`.
    """
    if isinstance(epsilons, float | int | str):
        raise InputError(t"expected a list, such as [0.1], got {epsilons!r}.", "epsilons")
    if isinstance(policies, str):
        raise InputError(t"expected a list, such as ['paced'], got {policies!r}.", "policies")
    point_count = len(epsilons) * len(policies)
    if not 0 < point_count <= MAX_POINT_COUNT:
        raise InputError(
            t"{Parameter('epsilons')} and {Parameter('policies')}: expected from 1 to "
            t"{MAX_POINT_COUNT} points in total, got {point_count}."
        )
    template = scenario.arm_to_tune
    arms = {BASELINE_ARM_NAME: template.with_policy("device")}
    for policy in policies:
        if policy not in _SWEEPABLE_POLICIES and not policy.startswith(PLUGIN_PREFIX):
            suggestion = format_suggestion(policy, _SWEEPABLE_POLICIES)
            raise InputError(t"cannot sweep '{policy}'. {suggestion}", parameter="policies")
        try:
            policy_arms = [template.with_policy(policy, epsilon) for epsilon in epsilons]
        except ValidationError as error:
            value = error.errors()[0]["input"]
            raise InputError(
                t"expected numbers from 0 to 1, such as 0.05, got '{value}'.", parameter="epsilons"
            ) from None
        for arm in sorted(policy_arms, key=lambda arm: arm.epsilon or 0):
            arms[format_arm_name(policy, arm.epsilon)] = arm
    return arms
