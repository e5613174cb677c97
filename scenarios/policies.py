"""The properties of each built-in policy. controller/policies.py implements the policies."""

from typing import Literal, NamedTuple

from scenarios.models import PLUGIN_PREFIX


class PolicySpec(NamedTuple):
    """The properties of a policy.

    Attributes:
        description: A phrase that describes the policy in reports.
        budget_requirement: Whether an arm with this policy takes an `epsilon`.
        has_reranker: Phones run the re-ranker.
        is_trained: The policy has its own trained controller.
        is_exportable: `export` can write a bundle for it.
        has_pacing: It adjusts a re-fresh price, and stays within the fleet's headroom.
        can_keep_cloud_order: It may choose the cloud's order, so it differs from `device` even
            when its budget is 0.
        is_oracle: It reads the hidden click model, so it is never recommended.
    """

    description: str
    budget_requirement: Literal["none", "optional", "needed"] = "needed"
    has_reranker: bool = True
    is_trained: bool = False
    is_exportable: bool = False
    has_pacing: bool = False
    can_keep_cloud_order: bool = False
    is_oracle: bool = False

    @property
    def is_sweepable(self) -> bool:
        """Whether the policy has an `epsilon` that a sweep can vary."""
        return self.budget_requirement != "none"


POLICY_SPECS = {
    "cloud": PolicySpec("ranked once per session", budget_requirement="none", has_reranker=False),
    "device": PolicySpec("re-ranked on the phone", budget_requirement="none", is_exportable=True),
    "refresh": PolicySpec("whenever the budget allows", budget_requirement="optional"),
    "random": PolicySpec("at random"),
    "after_click": PolicySpec("after a page with a click"),
    "meta": PolicySpec(
        "chosen by the meta controller",
        is_trained=True,
        is_exportable=True,
        can_keep_cloud_order=True,
    ),
    "paced": PolicySpec(
        "when the predicted gain exceeds a price",
        is_trained=True,
        is_exportable=True,
        has_pacing=True,
    ),
    "oracle": PolicySpec(
        "chosen from the true click probabilities",
        has_pacing=True,
        can_keep_cloud_order=True,
        is_oracle=True,
    ),
}


def get_policy_spec(policy: str) -> PolicySpec:
    """Return the properties of a built-in policy or a plug-in policy."""
    if policy.startswith(PLUGIN_PREFIX):
        return PolicySpec(f"chosen by {policy}", can_keep_cloud_order=True)
    return POLICY_SPECS[policy]


def list_policies_with(attribute_name: str) -> list[str]:
    """Return the names of the built-in policies whose `PolicySpec` has this attribute set."""
    return [name for name, spec in POLICY_SPECS.items() if getattr(spec, attribute_name)]
