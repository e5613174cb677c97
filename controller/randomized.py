"""The logging policy of the randomized period, and the decisions and outcomes that it records."""

from dataclasses import dataclass

import numpy as np

from controller.features import ControllerEncoder, ControllerInputs
from controller.random_streams import derive_decision_rng
from sim.arrays import NO_ITEM, Bools, Floats, Ints, RowBatch
from sim.observations import Log, make_session_key
from sim.protocols import Choice, Mechanism, Moment, Policy
from sim.randomness import KeyedRng

REFRESH_RATES = np.array([0.05, 0.15, 0.3, 0.6])
"""Each session samples one rate, so the training data covers all cache ages seen in serving."""
_CLOUD_SHARE = 0.4  # The probability of the cloud's order at a decision without a re-fresh.


@dataclass(frozen=True)
class LoggedDecisions(RowBatch):
    """N randomized decisions, with their features and outcomes."""

    click_features: Floats  # [N, ...], as `ControllerInputs.clicks`
    state_features: Floats  # [N, ...], as `ControllerInputs.state`
    mechanism: Ints  # [N]
    refresh_rate: Floats  # [N], the session's rate, which determines all three propensities
    prior_decision_count: Ints  # [N], earlier in the same session
    prior_refresh_count: Ints  # [N], earlier in the same session
    has_next_page: Bools  # [N], whether the user saw the next page
    outcome: Ints  # [N], clicks within the horizon
    remaining_click_count: Ints  # [N], clicks in the rest of the session

    @property
    def inputs(self) -> ControllerInputs:
        return ControllerInputs(self.click_features, self.state_features)

    @property
    def propensities(self) -> Floats:
        """The probability with which the policy chose each mechanism, with shape [N, 3]."""
        local_rate = 1 - self.refresh_rate
        return np.stack(
            [local_rate * _CLOUD_SHARE, local_rate * (1 - _CLOUD_SHARE), self.refresh_rate], axis=1
        )

    @property
    def chosen_propensity(self) -> Floats:
        """The propensity of the logged mechanism, with shape [N]."""
        return np.take_along_axis(self.propensities, self.mechanism[:, None], axis=1)[:, 0]

    def compute_importance_weights(self, epsilon: float) -> Floats:
        """Return weights that match the cache ages to those under the re-fresh rate `epsilon`."""
        refresh_count = self.prior_refresh_count[:, None]
        local_count = self.prior_decision_count[:, None] - refresh_count
        rates = np.array([np.clip(epsilon, 0.01, 0.99), *REFRESH_RATES])
        likelihood = rates**refresh_count * (1 - rates) ** local_count
        return np.asarray(likelihood[:, 0] / likelihood[:, 1:].mean(axis=1))


@dataclass(frozen=True)
class _PendingDecisions(RowBatch):
    """Decisions whose outcomes are not yet known."""

    session_key: Ints
    depth: Ints
    click_features: Floats
    state_features: Floats
    mechanism: Ints
    refresh_rate: Floats


class RandomizedPolicy(Policy):
    """A policy that chooses mechanisms at random, and logs each choice with its propensity."""

    def __init__(self, encoder: ControllerEncoder, seed: int) -> None:
        self._encoder = encoder
        self._rng = KeyedRng.from_seed(seed, "randomized")
        self._pending_batches: list[_PendingDecisions] = []

    def decide(self, decision_context: Moment) -> Choice:
        phone = decision_context.phone
        session_rng = self._rng.derive(phone.user, phone.session)
        refresh_rate = REFRESH_RATES[session_rng.derive("rate").sample_integers(len(REFRESH_RATES))]
        decision_rng = derive_decision_rng(self._rng, phone)
        is_cloud = decision_rng.derive("local").sample_uniform() < _CLOUD_SHARE
        is_refresh = decision_rng.derive("refresh").sample_uniform() < refresh_rate
        fallback_action = np.where(is_cloud, Mechanism.CLOUD, Mechanism.DEVICE)
        action = np.where(is_refresh, Mechanism.REFRESH, fallback_action)
        inputs = self._encoder(phone, decision_context.device_scores)
        self._pending_batches.append(
            _PendingDecisions(
                session_key=make_session_key(phone.user, phone.session),
                depth=np.full(len(action), phone.depth),
                click_features=inputs.clicks,
                state_features=inputs.state,
                mechanism=action,
                refresh_rate=refresh_rate,
            )
        )
        return Choice(action, fallback_action)

    def join_outcomes(self, log: Log, horizon: int) -> LoggedDecisions | None:
        """Join each decision to the clicks in the next `horizon` impressions of its session.

        Returns None if the policy has made no decision.
        """
        if not self._pending_batches:
            return None
        pending = _PendingDecisions.concatenate(self._pending_batches)
        row_indices = log.find_row_indices(pending.session_key)
        depth = pending.depth
        page = depth // log.page_size
        is_refresh = np.zeros((len(log), log.pages), bool)
        is_refresh[row_indices, page] = pending.mechanism == Mechanism.REFRESH
        max_depth = log.items.shape[1]
        return LoggedDecisions(
            click_features=pending.click_features,
            state_features=pending.state_features,
            mechanism=pending.mechanism,
            refresh_rate=pending.refresh_rate.astype(np.float32),
            prior_decision_count=page - 1,
            prior_refresh_count=is_refresh.cumsum(axis=1)[row_indices, page - 1],
            has_next_page=log.items[row_indices, depth] != NO_ITEM,
            outcome=log.count_clicks_between(row_indices, depth, depth + horizon),
            remaining_click_count=log.count_clicks_between(row_indices, depth, depth + max_depth),
        )
