"""The colours of arms and policies, shared by charts and HTML."""

from collections.abc import Iterable
from itertools import cycle

from cygnet.analysis.reports.run import Report
from scenarios.policies import list_policies_with
from scenarios.schema import Scenario

# Okabe and Ito's palette and then Tol's, both safe for colour-blind readers. The first is grey.
COLOURS = (
    *("#999999", "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9"),
    *("#D55E00", "#AA4499", "#999933", "#44AA99", "#882255", "#DDCC77"),
)


def assign_colours(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(names, cycle(COLOURS), strict=False))


def assign_policy_colours(report: Report, scenario: Scenario) -> dict[str, str]:
    """Give each policy the colour of its arm, or else a colour that no arm has."""
    arm_colours = {
        scenario.arms[arm].policy: colour for arm, colour in assign_colours(report.arms).items()
    }
    unused_colours = cycle(COLOURS[len(report.arms) :] or COLOURS[1:])
    policies = [
        *list_policies_with("is_trained"),
        *list_policies_with("is_sweepable"),
        *arm_colours,
    ]
    return {
        policy: arm_colours.get(policy) or next(unused_colours)
        for policy in dict.fromkeys(policies)
    }
