"""Training of the meta controller on counterfactual labels that are smoothed to its budget."""

import numpy as np
import torch
from torch import Tensor, nn

from cloud.runtime import FileCache
from cloud.training_loop import fit_model, make_deterministic
from controller.export import export_controller
from controller.networks import ControllerNetwork, convert_to_tensors
from controller.randomized import LoggedDecisions
from controller.threshold_calibration import UNREACHABLE_THRESHOLD
from sim.arrays import Floats
from sim.protocols import Mechanism

_MAX_SAMPLE_SIZE = 40_000
_EPOCH_COUNT = 8
_BATCH_SIZE = 1_024
_LEARNING_RATE = 0.014
_MARGIN_Z_SCORE = 3


def train_meta_controller(
    decisions: LoggedDecisions,
    uplift: Floats,
    epsilon: float,
    smoothing: float,
    seed: int,
    file_cache: FileCache | None = None,
) -> tuple[bytes, float]:
    """Train a classifier of the best mechanism, from the estimated `uplift` [N, 3] of `decisions`.

    Returns:
        The int8 ONNX model, and the share of decisions at which it should re-fresh. That share is
        `epsilon`, or the share at which a re-fresh is the best mechanism if that is lower.
    """
    with make_deterministic(seed):
        weights = torch.from_numpy(decisions.compute_importance_weights(epsilon))
        sample_size = min(_MAX_SAMPLE_SIZE, 4 * len(weights))
        sample_indices = torch.multinomial(weights, sample_size, replacement=True).numpy()
        inputs = decisions.inputs[sample_indices]
        sample_uplift = torch.from_numpy(uplift[sample_indices])
        sample_uplift[:, Mechanism.CLOUD] -= _compute_cloud_margin(decisions, uplift)
        labels = compute_smoothed_labels(sample_uplift, epsilon, smoothing)
        network = ControllerNetwork()
        clicks, state = convert_to_tensors(inputs)

        def compute_loss(row_indices: Tensor) -> Tensor:
            logits = network(clicks[row_indices], state[row_indices])
            return nn.functional.cross_entropy(logits, labels[row_indices])

        fit_model(
            network,
            compute_loss,
            sample_size,
            _EPOCH_COUNT,
            _BATCH_SIZE,
            _LEARNING_RATE,
            weight_decay=0.01,
        )
        is_refresh_best = sample_uplift.argmax(dim=1) == Mechanism.REFRESH
        refresh_share = min(epsilon, float(is_refresh_best.float().mean()))
        return export_controller(network, inputs, file_cache), refresh_share


def compute_smoothed_labels(uplift: Tensor, epsilon: float, smoothing: float) -> Tensor:
    """Return soft labels [N, 3] for `uplift` [N, 3], smoothed to the budget `epsilon` (Eq. 5).

    The label c is the one-hot best mechanism. A re-fresh beyond the budget becomes
    ĉ = (1 − λ)c + λc⁻, where λ is `smoothing` and c⁻ is the better of the other two mechanisms.

    The paper smooths all re-freshes of a batch that exceeds the budget, which discards which of
    them gain most. Here the budget goes to the re-freshes with the largest advantage.
    """
    labels = nn.functional.one_hot(uplift.argmax(dim=1), len(Mechanism)).float()
    best_local = uplift[:, : Mechanism.REFRESH].max(dim=1)
    fallback_labels = nn.functional.one_hot(best_local.indices, len(Mechanism))
    advantage = uplift[:, Mechanism.REFRESH] - best_local.values
    over_budget = advantage.argsort(descending=True, stable=True)[round(epsilon * len(uplift)) :]
    # The two labels are equal unless the best mechanism is a re-fresh.
    labels[over_budget] += smoothing * (fallback_labels[over_budget] - labels[over_budget])
    return labels


def _compute_cloud_margin(decisions: LoggedDecisions, uplift: Floats) -> float:
    """Return the margin by which the cloud's uplift must exceed the device's to be preferred.

    The re-ranker is trained to improve on the cloud's order, so it is the default. The fewer
    decisions appear to favour the cloud, the more of that difference is noise in their outcomes,
    so the margin grows as their share falls.
    """
    local_counts = np.bincount(decisions.mechanism, minlength=len(Mechanism))[: Mechanism.REFRESH]
    standard_error = decisions.outcome.std() * np.sqrt(np.sum(1 / np.maximum(local_counts, 1)))
    differences = np.sort(uplift[:, Mechanism.CLOUD] - uplift[:, Mechanism.DEVICE])[::-1]
    ranks = np.arange(1, len(differences) + 1)
    margins = _MARGIN_Z_SCORE * standard_error * np.sqrt(len(differences) / ranks)
    return float(margins[differences > margins].min(initial=UNREACHABLE_THRESHOLD))
