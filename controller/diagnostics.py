"""Diagnostics of how well an uplift model finds the decisions at which a re-fresh gains most."""

from dataclasses import dataclass

import numpy as np

from controller.features import ControllerEncoder, ControllerInputs
from controller.randomized import LoggedDecisions
from sim.arrays import Floats, Ints, RowBatch
from sim.observations import make_session_key
from sim.protocols import Choice, Mechanism, Moment, Policy
from sim.randomness import KeyedRng

QINI_SHARES = np.linspace(0, 1, 21)
_PROBE_RATE_PER_PAGE = 0.3  # The rate of the exponential distribution of the probed page.


@dataclass(frozen=True)
class QiniCurve:
    """The gain from re-freshing the decisions with the highest predicted uplift.

    Attributes:
        gain: The gain per decision when each top share in `QINI_SHARES` is re-freshed.
        auuc: The area between the uplift curve and the line of random targeting.
        auuc_standard_error: The standard error of `auuc`.
    """

    gain: Floats
    auuc: float
    auuc_standard_error: float


def compute_qini_curve(
    predicted_uplift: Floats, outcome: Floats, decisions: LoggedDecisions
) -> QiniCurve:
    """Return the Qini curve of `predicted_uplift`, for a re-fresh over device re-ranking.

    It uses inverse propensity weighting of randomized `decisions`, so a production system could
    compute it too.
    """
    treatment_sign = np.array([0, -1, 1])[decisions.mechanism]  # Cloud, device, re-fresh.
    effects = treatment_sign * (outcome - outcome.mean()) / decisions.chosen_propensity
    effects = effects[np.argsort(-predicted_uplift, kind="stable")]
    decision_count = len(effects)
    cumulative_gain = np.concatenate([[0], effects.cumsum()]) / decision_count
    auuc_terms = effects * (0.5 - (np.arange(decision_count) + 0.5) / decision_count)
    return QiniCurve(
        gain=cumulative_gain[np.round(QINI_SHARES * decision_count).astype(int)],
        auuc=float(auuc_terms.mean()),
        auuc_standard_error=float(auuc_terms.std() / np.sqrt(decision_count)),
    )


@dataclass(frozen=True)
class ProbedDecisions(RowBatch):
    """The decisions at which `UpliftProbePolicy` forced a mechanism, with their features."""

    session_key: Ints
    depth: Ints
    click_features: Floats
    state_features: Floats

    @property
    def inputs(self) -> ControllerInputs:
        return ControllerInputs(self.click_features, self.state_features)


class UpliftProbePolicy(Policy):
    """A policy that forces a mechanism at one decision per session, and otherwise re-ranks.

    Two simulations that force different mechanisms under common random numbers give the true
    uplift of each probed decision.
    """

    def __init__(self, forced_mechanism: Mechanism, encoder: ControllerEncoder, seed: int) -> None:
        self._forced_mechanism = forced_mechanism
        self._encoder = encoder
        self._rng = KeyedRng.from_seed(seed, "probe")
        self.probed_decisions: list[ProbedDecisions] = []

    def decide(self, decision_context: Moment) -> Choice:
        phone = decision_context.phone
        session_rng = self._rng.derive(phone.user, phone.session)
        probed_page = 1 + session_rng.sample_exponential() // _PROBE_RATE_PER_PAGE
        is_probed = probed_page == phone.depth // self._encoder.page_size
        inputs = self._encoder(phone, decision_context.device_scores)
        decisions = ProbedDecisions(
            session_key=make_session_key(phone.user, phone.session),
            depth=np.full(len(is_probed), phone.depth),
            click_features=inputs.clicks,
            state_features=inputs.state,
        )
        self.probed_decisions.append(decisions[is_probed])
        fallback_action = np.full(len(is_probed), Mechanism.DEVICE)
        return Choice(np.where(is_probed, self._forced_mechanism, fallback_action), fallback_action)
