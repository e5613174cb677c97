"""The dual-uplift model, which estimates the effect of each mechanism at a decision."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from cloud.training_loop import fit_model, make_deterministic
from controller.features import ControllerInputs
from controller.networks import ControllerNetwork, DualUpliftNetwork, convert_to_tensors
from controller.randomized import LoggedDecisions
from sim.arrays import Floats
from sim.protocols import Mechanism

UpliftModel = Callable[[ControllerInputs], Floats]
"""A function that returns τ [N, 3]: clicks gained within the horizon over the cloud's order."""

_EPOCH_COUNT = 5
_BATCH_SIZE = 1_024
_LEARNING_RATE = 0.012
# Uplifts are small relative to the noise, so their heads are shrunk towards the average effect.
_RIDGE_PENALTY = 1e-2


def fit_uplift_model(
    decisions: LoggedDecisions, learner: Literal["t", "x"], seed: int
) -> UpliftModel:
    """Fit a T-learner or an X-learner, as `learner` selects, to randomized `decisions`."""
    with make_deterministic(seed):
        outcome_model = _fit_t_learner(decisions)
        effect_model = _fit_x_learner(decisions, outcome_model) if learner == "x" else None

    def predict_uplift(inputs: ControllerInputs) -> Floats:
        with make_deterministic(seed), torch.no_grad():
            if effect_model is None:
                predictions = _predict_clicks(outcome_model, inputs)
            else:
                predictions = effect_model(*convert_to_tensors(inputs))
        return (predictions - predictions[:, :1]).numpy()

    return predict_uplift


def _fit_t_learner(decisions: LoggedDecisions) -> DualUpliftNetwork:
    """Fit each head with a Poisson loss on the decisions that used its mechanism."""
    clicks, state = convert_to_tensors(decisions.inputs)
    mechanism = torch.from_numpy(decisions.mechanism).long()[:, None]
    outcome = torch.from_numpy(decisions.outcome).float()
    centred_rate = torch.from_numpy(decisions.refresh_rate - decisions.refresh_rate.mean())[:, None]
    model = DualUpliftNetwork()
    # A session that re-freshes now is more likely to do so later. This term absorbs that effect.
    rate_effect = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(rate_effect.weight)
    model.base_head.bias.data.fill_(outcome.mean().clamp(min=1e-4).log())

    def compute_loss(row_indices: Tensor) -> Tensor:
        log_clicks = model(clicks[row_indices], state[row_indices]).gather(
            1, mechanism[row_indices]
        )
        log_clicks = log_clicks + rate_effect(centred_rate[row_indices])
        poisson_loss = nn.functional.poisson_nll_loss(log_clicks[:, 0], outcome[row_indices])
        return poisson_loss + _RIDGE_PENALTY * model.uplift_heads.weight.square().sum()

    modules = nn.ModuleList([model, rate_effect])
    fit_model(modules, compute_loss, len(outcome), _EPOCH_COUNT, _BATCH_SIZE, _LEARNING_RATE)
    return model


def _fit_x_learner(
    decisions: LoggedDecisions, outcome_model: DualUpliftNetwork
) -> ControllerNetwork:
    """Fit a regression on effects that `outcome_model` imputes (Künzel et al., 2019).

    The paper fits two regressions for each treatment and takes their propensity-weighted mean.
    This fits one, and weights the treated and control groups each by the other's propensity.
    """
    clicks, state = convert_to_tensors(decisions.inputs)
    with torch.no_grad():
        expected_clicks = _predict_clicks(outcome_model, decisions.inputs).numpy()
    mechanism = decisions.mechanism[:, None]
    outcome = decisions.outcome[:, None].astype(np.float32)
    is_treated = mechanism == np.arange(len(Mechanism))
    is_control = mechanism == Mechanism.CLOUD
    pair_propensities = decisions.propensities + decisions.propensities[:, :1]
    other_group_propensities = 1 - decisions.chosen_propensity[:, None] / pair_propensities
    weights = torch.from_numpy(
        np.where(is_treated ^ is_control, other_group_propensities, 0)
    ).float()
    imputed_effects = torch.from_numpy(
        np.where(is_control, expected_clicks - outcome, outcome - expected_clicks[:, :1])
    )
    model = ControllerNetwork()

    def compute_loss(row_indices: Tensor) -> Tensor:
        predictions: Tensor = model(clicks[row_indices], state[row_indices])
        residuals = predictions - imputed_effects[row_indices]
        squared_loss = (weights[row_indices] * residuals.square()).mean()
        return squared_loss + _RIDGE_PENALTY * model.weight.square().sum()

    fit_model(model, compute_loss, len(decisions), _EPOCH_COUNT, _BATCH_SIZE, _LEARNING_RATE)
    return model


def _predict_clicks(model: DualUpliftNetwork, inputs: ControllerInputs) -> Tensor:
    return torch.exp(model(*convert_to_tensors(inputs)))
