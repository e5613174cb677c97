"""The configuration and the test vectors of the gateway, which paces re-freshes."""

from typing import Any

import numpy as np

from cloud.serving.fleet import compute_refresh_headroom
from controller.paced import (
    MAX_PACING_MULTIPLIER,
    PACING_GAIN,
    PRICE_WINDOW_SIZE,
    TOKEN_RESERVE_SHARE,
    PacedPolicy,
    TrainedPacedController,
)
from controller.rate_limiter import TokenBucket
from cygnet.pipeline.arms import ArmModels
from scenarios.schema import Scenario

_DECISIONS_PER_BATCH = 120
# Each batch's time in seconds, and the fleet's utilisation from initial requests. The load is low,
# then near the limit, and then above capacity. The last batch comes after all tokens have expired.
_BATCH_SCHEDULE = (
    (0, 0.1),
    (600, 0.1),
    (1_200, 0.2),
    (1_800, 0.7),
    (2_400, 0.78),
    (3_000, 1.2),
    (3_700, 0.1),
    (9_000, 0.1),
)


def build_gateway_config(scenario: Scenario, models: ArmModels) -> dict[str, Any] | None:
    """Return the entry `gateway` of policy.json, or None for a policy with a fixed threshold."""
    controller = models.controller
    if models.network_penalties is None or not isinstance(controller, TrainedPacedController):
        return None
    networks = zip(scenario.network.classes, models.network_penalties.tolist(), strict=True)
    return {
        "gpus": scenario.fleet.gpus,
        "max_utilisation": models.max_utilisation,
        "decisions_per_session": controller.decisions_per_session,
        "networks": {
            name: {"arrives": delivery_probability, "toll": latency_penalty}
            for name, (delivery_probability, latency_penalty) in networks
        },
        "memory": PRICE_WINDOW_SIZE,
        "reserve": TOKEN_RESERVE_SHARE,
        "steering": PACING_GAIN,
        "fastest": MAX_PACING_MULTIPLIER,
        "typical_values": controller.typical_values.tolist(),
    }


def generate_gateway_test_vectors(
    scenario: Scenario, models: ArmModels, epsilon: float
) -> list[dict[str, Any]]:
    """Return consecutive batches of decisions, with the expected output of one gateway.

    A threshold of None stands for infinity, at which no re-fresh is requested.
    """
    controller = models.controller
    assert isinstance(controller, TrainedPacedController)
    network_names = list(scenario.network.classes)
    rng = np.random.default_rng(0)
    bucket = TokenBucket(epsilon)
    gateway = PacedPolicy(
        lambda decision_context: np.zeros(0),  # Never called, since the advantages are given.
        bucket,
        controller.decisions_per_session,
        controller.typical_values,
        models.network_penalties,
    )
    batches = []
    for now_s, utilisation in _BATCH_SCHEDULE:
        typical_values = rng.choice(controller.typical_values, _DECISIONS_PER_BATCH)
        advantages = typical_values * rng.lognormal(0, 0.1, _DECISIONS_PER_BATCH)
        network_indices = rng.integers(len(network_names), size=_DECISIONS_PER_BATCH)
        bucket.add_tokens(_DECISIONS_PER_BATCH, now_s)
        utilisations = np.full(_DECISIONS_PER_BATCH, utilisation)
        headroom = compute_refresh_headroom(models.max_utilisation, utilisations)
        thresholds = gateway.update_thresholds(advantages, network_indices, headroom)
        batches.append(
            {
                "now_s": now_s,
                "opening_load": utilisation,
                "advantages": advantages.tolist(),
                "networks": [network_names[index] for index in network_indices],
                "thresholds": [
                    threshold if np.isfinite(threshold) else None
                    for threshold in thresholds.tolist()
                ],
                "granted": bucket.consume_tokens(int(np.sum(advantages > thresholds))),
            }
        )
    return batches
