"""The rule-based policies, and a factory for each policy that scenarios/policies.py declares."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from controller.features import ControllerEncoder
from controller.inference import OnDeviceController, TrainedController
from controller.oracle import OracleScorer
from controller.paced import PacedPolicy, TrainedPacedController
from controller.random_streams import derive_decision_rng
from controller.rate_limiter import TokenBucket
from sim.arrays import Bools, Floats
from sim.protocols import Choice, Mechanism, Moment, Policy, Ranker
from sim.randomness import KeyedRng
from sim.world import World


class ConstantPolicy(Policy):
    """A policy that always chooses `mechanism`. A denied or failed re-fresh is re-ranked."""

    def __init__(self, mechanism: Mechanism) -> None:
        self._mechanism = mechanism

    def decide(self, decision_context: Moment) -> Choice:
        action = np.full(len(decision_context), self._mechanism)
        return Choice(action, np.minimum(action, Mechanism.DEVICE))


class RandomRefreshPolicy(Policy):
    """A policy that re-freshes with probability `epsilon`, and otherwise re-ranks on the device."""

    def __init__(self, epsilon: float, seed: int) -> None:
        self._epsilon = epsilon
        self._rng = KeyedRng.from_seed(seed, "random policy")

    def decide(self, decision_context: Moment) -> Choice:
        rng = derive_decision_rng(self._rng, decision_context.phone)
        return _choose_refresh_or_device(rng.sample_uniform() < self._epsilon)


class AfterClickPolicy(Policy):
    """A policy that re-freshes after a page with a click, and otherwise re-ranks on the device."""

    def __init__(self, page_size: int) -> None:
        self._page_size = page_size

    def decide(self, decision_context: Moment) -> Choice:
        last_page_clicked = decision_context.phone.history.clicked[:, -self._page_size :]
        return _choose_refresh_or_device(last_page_clicked.sum(axis=1) > 0)


def _choose_refresh_or_device(should_refresh: Bools) -> Choice:
    fallback_action = np.full(len(should_refresh), Mechanism.DEVICE)
    return Choice(np.where(should_refresh, Mechanism.REFRESH, fallback_action), fallback_action)


@dataclass(frozen=True)
class PolicyDependencies:
    """The argument of a policy factory. Each factory reads only the fields that it needs."""

    world: World
    ranker: Ranker
    token_bucket: TokenBucket
    controller: TrainedController | None
    price: float | None  # A fixed price, which overrides the trained threshold and disables pacing.
    network_adjustments: Floats | None  # The result of `compute_network_adjustments`.


def _create_random_policy(dependencies: PolicyDependencies) -> Policy:
    return RandomRefreshPolicy(dependencies.token_bucket.epsilon, dependencies.world.scenario.seed)


def _create_after_click_policy(dependencies: PolicyDependencies) -> Policy:
    return AfterClickPolicy(dependencies.world.scenario.serving.page_size)


def _create_on_device_controller(dependencies: PolicyDependencies) -> OnDeviceController:
    controller = dependencies.controller
    assert controller is not None
    price = controller.threshold if dependencies.price is None else dependencies.price
    encoder = ControllerEncoder.from_world(dependencies.world)
    return OnDeviceController(controller.int8, encoder, price)


def _create_paced_policy(dependencies: PolicyDependencies) -> Policy:
    on_device_controller = _create_on_device_controller(dependencies)
    controller = dependencies.controller
    assert isinstance(controller, TrainedPacedController)
    if dependencies.price is not None:
        return on_device_controller
    return PacedPolicy(
        on_device_controller.score_mechanisms,
        dependencies.token_bucket,
        controller.decisions_per_session,
        controller.typical_values,
        dependencies.network_adjustments,
    )


def _create_oracle_policy(dependencies: PolicyDependencies) -> Policy:
    scorer = OracleScorer(dependencies.world, dependencies.ranker)
    return PacedPolicy(
        scorer.score_mechanisms,
        dependencies.token_bucket,
        scorer.decisions_per_session,
        typical_values=np.zeros(0),
    )


POLICY_FACTORIES: dict[str, Callable[[PolicyDependencies], Policy]] = {
    "cloud": lambda _: ConstantPolicy(Mechanism.CLOUD),
    "device": lambda _: ConstantPolicy(Mechanism.DEVICE),
    "refresh": lambda _: ConstantPolicy(Mechanism.REFRESH),
    "random": _create_random_policy,
    "after_click": _create_after_click_policy,
    "meta": _create_on_device_controller,
    "paced": _create_paced_policy,
    "oracle": _create_oracle_policy,
}
