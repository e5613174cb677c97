"""Calibration of the threshold at which a controller spends its budget."""

import numpy as np

from controller.inference import OnDeviceController, choose_mechanisms, compute_refresh_advantage
from sim.arrays import Floats
from sim.protocols import Choice, Moment, Policy

UNREACHABLE_THRESHOLD = 1e9


class ThresholdCalibrationPolicy(Policy):
    """A policy that adapts the threshold of `controller` to re-fresh a `share` of its decisions.

    A re-fresh changes the value of later ones, so the threshold must be calibrated in simulation.
    """

    def __init__(self, controller: OnDeviceController, share: float) -> None:
        self._controller = controller
        self._target_share = share
        self._advantages: Floats = np.zeros(0)

    def decide(self, decision_context: Moment) -> Choice:
        scores = self._controller.score_mechanisms(decision_context)
        self._advantages = np.concatenate([self._advantages, compute_refresh_advantage(scores)])
        return choose_mechanisms(scores, self.threshold)

    @property
    def threshold(self) -> float:
        """The threshold that would have admitted the target share of the decisions so far."""
        if self._target_share == 0 or self._advantages.size == 0:
            return UNREACHABLE_THRESHOLD
        return float(np.quantile(self._advantages, 1 - self._target_share))
