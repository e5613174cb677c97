"""The Gibbs samplers of the click model and the order model."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from cygnet.calibration.posterior.entity_features import EntityFeatures
from cygnet.calibration.posterior.random_effects import (
    QuadraticLikelihood,
    RandomEffect,
    TrainingLabels,
    sample_polya_gamma,
)
from cygnet.calibration.posterior.session_model import SessionParameterSampler, SessionSequences
from cygnet.calibration.posterior.training_log import ImpressionArrays
from sim.arrays import Bools, Floats, Ints

LATENT_FACTOR_COUNT = 4
_STD_SAMPLE_SIZE = 50_000  # the rows from which the effects' standard deviations are computed
_SESSION_MODEL_DELAY_SWEEPS = 2
_SATURATED_LOG_ODDS = 12.0


class MainEffects:
    """The additive effects of the item, the user and the scene, without interactions."""

    def __init__(
        self, rows: ImpressionArrays, features: EntityFeatures, positive_rate: float
    ) -> None:
        self.base_log_odds = float(special.logit(np.clip(positive_rate, 1e-4, 1 - 1e-4)))
        self.likelihood = QuadraticLikelihood.create_flat(len(rows), self.base_log_odds)
        one_hot = np.eye(len(features.category_names), dtype=np.float32)[features.category_indices]
        item_features = np.hstack([features.item_features, one_hot])
        item_impressions = features.scene_item_impressions.sum(axis=0)
        impression_shares = (item_impressions / item_impressions.sum()).astype(np.float32)
        self.item_features = item_features - impression_shares @ item_features
        scene_features = _create_empty_features(features.scene_item_impressions.shape[0])
        self.scene_effect = RandomEffect(
            rows.scene_indices, scene_features, prior_scale=1, has_intercept=True
        )
        self.item_effect = RandomEffect(rows.item_indices, self.item_features, has_intercept=True)
        self.user_effect = RandomEffect(
            rows.user_indices, features.user_features, has_intercept=True
        )

    def sample_conditional(self, rng: np.random.Generator) -> None:
        """Resample each of the three effects given the others."""
        for effect in (self.scene_effect, self.item_effect, self.user_effect):
            effect.sample_conditional(self.likelihood, rng)

    def get_current_values(self, user_indices: Ints) -> tuple[Floats, Floats, Floats]:
        """Return the item, user and scene effects. The scene effects include the base log-odds."""
        return (
            self.item_effect.values,
            self.user_effect.values[user_indices],
            self.base_log_odds + self.scene_effect.values,
        )


class _LatentFactor(NamedTuple):
    """One rank-one interaction, which adds `item * (user + scene)` to the log-odds."""

    item: RandomEffect
    user: RandomEffect
    scene: RandomEffect


class ClickGibbsSampler:
    """Fits the click model to the rows where `is_training` is set, and predicts all rows."""

    def __init__(
        self,
        rows: ImpressionArrays,
        is_training: Bools,
        features: EntityFeatures,
        page_size: int,
        rng: np.random.Generator,
    ) -> None:
        self._rows = rows
        self._features = features
        self._rng = rng
        self._labels = TrainingLabels.from_outcomes(rows.is_clicked, is_training, rng)
        self._main_effects = MainEffects(rows, features, rows.is_clicked[is_training].mean())
        scene_count = features.scene_item_impressions.shape[0]
        category_count = len(features.category_names)

        sequences = SessionSequences.from_impressions(rows, features.category_indices, page_size)
        category_impressions = (
            features.scene_item_impressions @ np.eye(category_count)[features.category_indices]
            + 1e-6
        )
        category_shares = category_impressions / category_impressions.sum(axis=1, keepdims=True)
        self.session_sampler = SessionParameterSampler(
            sequences, is_training, category_shares, page_size, rng
        )

        # Only the (user, category) pairs that occur in the log are levels.
        pair_indices, pair_keys = pd.factorize(
            rows.user_indices * np.int64(category_count) + sequences.category_indices
        )
        self._pair_keys = pair_keys
        affinities = features.compute_category_affinity(*np.divmod(pair_keys, category_count))
        self._user_category = RandomEffect(pair_indices.astype(np.int32), affinities[:, None])
        self._scene_category = RandomEffect(
            rows.scene_indices * np.int32(category_count) + sequences.category_indices,
            _create_empty_features(scene_count * category_count),
        )
        # Only the product of two factors is identified, so the user factor's scale is fixed.
        self._factors = [
            _LatentFactor(
                RandomEffect(rows.item_indices, self._main_effects.item_features, 0.05),
                RandomEffect(rows.user_indices, features.user_features, 1, is_std_sampled=False),
                RandomEffect(rows.scene_indices, _create_empty_features(scene_count), 1),
            )
            for _ in range(LATENT_FACTOR_COUNT)
        ]
        self._std_row_indices = np.flatnonzero(is_training)
        if len(self._std_row_indices) > _STD_SAMPLE_SIZE:
            self._std_row_indices = rng.choice(self._std_row_indices, _STD_SAMPLE_SIZE)
        self._sweep_count = 0

    def run_sweep(self) -> Floats:
        """Resample every parameter once.

        Returns each row's click probability, given the earlier pages of its session.
        """
        likelihood = self._main_effects.likelihood
        rng = self._rng
        self._sweep_count += 1
        # In the first sweeps, all unexplained variance would be attributed to session intent.
        if self._sweep_count > _SESSION_MODEL_DELAY_SWEEPS:
            self.session_sampler.sample_conditional(likelihood.log_odds)
        session_effects = self.session_sampler.sample_session_effects(likelihood.log_odds)
        sample_polya_gamma(
            likelihood,
            self._labels,
            session_effects.log_odds_offset,
            self.session_sampler.examination_probabilities,
            self._rows.page_position,
            int(rng.integers(2**62)),
        )
        self._main_effects.sample_conditional(rng)
        self._scene_category.sample_conditional(likelihood, rng)
        self._user_category.sample_conditional(likelihood, rng)
        for item, user, scene in self._factors:
            item_values = item.row_values
            user.sample_conditional(likelihood, rng, item_values)
            scene.sample_conditional(likelihood, rng, item_values)
            item.sample_conditional(likelihood, rng, user.row_values + scene.row_values)
        return np.asarray(session_effects.click_probability)

    @property
    def parameter_values(self) -> dict[str, float]:
        """The current `behaviour` settings.

        `appeal`, `taste` and `scene_taste` are standard deviations over the log's rows.
        """

        def get_values(effect: RandomEffect) -> Floats:
            return np.asarray(effect.values[effect.level_indices[self._std_row_indices]])

        user_interactions = get_values(self._user_category) + sum(
            get_values(factor.item) * get_values(factor.user) for factor in self._factors
        )
        scene_interactions = get_values(self._scene_category) + sum(
            get_values(factor.item) * get_values(factor.scene) for factor in self._factors
        )
        scene_indices = self._rows.scene_indices[self._std_row_indices]
        scene_interactions -= pd.Series(scene_interactions).groupby(scene_indices).transform("mean")
        return {
            "appeal": float(get_values(self._main_effects.item_effect).std()),
            "taste": float(user_interactions.std()),
            "scene_taste": float(scene_interactions.std()),
            **self.session_sampler.parameter_values,
        }

    def build_posterior_sample(self, user_indices: Ints) -> dict[str, Floats]:
        """Return the click fields of `LatentEffects`, for the users in `user_indices`."""
        item_effects, user_effects, scene_effects = self._main_effects.get_current_values(
            user_indices
        )
        user_factors = np.column_stack([factor.user.values for factor in self._factors])
        category_count = len(self._features.category_names)
        return {
            "item": item_effects,
            "user": user_effects,
            "scene": scene_effects,
            "item_factors": np.column_stack([factor.item.values for factor in self._factors]),
            "user_factors": user_factors[user_indices],
            "scene_factors": np.column_stack([factor.scene.values for factor in self._factors]),
            "user_category": self._sample_user_category_matrix(user_indices),
            "scene_category": self._scene_category.values.reshape(-1, category_count),
        }

    def _sample_user_category_matrix(self, user_indices: Ints) -> Floats:
        """Return [users, categories] effects. A pair that the log lacks comes from the prior."""
        effect = self._user_category
        category_count = len(self._features.category_names)
        user_category_effects = effect.coefficients[0] * self._features.compute_category_affinity(
            user_indices[:, None], np.arange(category_count)
        )
        user_category_effects += effect.std * self._rng.standard_normal(
            user_category_effects.shape, np.float32
        )

        row_by_user = np.full(len(self._features.user_features), -1)
        row_by_user[user_indices] = np.arange(len(user_indices))
        pair_rows = row_by_user[self._pair_keys // category_count]
        pair_categories = self._pair_keys % category_count
        is_selected = pair_rows >= 0
        user_category_effects[pair_rows[is_selected], pair_categories[is_selected]] = effect.values[
            is_selected
        ]
        return np.asarray(user_category_effects)


class OrderGibbsSampler:
    """Fits the probability of an order, given a click.

    If no row has an order, that probability is about 1, so that `behaviour.order_rate` scales it.
    """

    def __init__(
        self, clicked_rows: ImpressionArrays, features: EntityFeatures, rng: np.random.Generator
    ) -> None:
        self._rows = clicked_rows
        self._rng = rng
        self.order_rate = float(clicked_rows.is_ordered.mean())
        self._main_effects = MainEffects(clicked_rows, features, self.order_rate)
        self._labels = TrainingLabels.from_outcomes(
            clicked_rows.is_ordered, clicked_rows.is_clicked, rng
        )
        if not self.order_rate:
            self._main_effects.base_log_odds = _SATURATED_LOG_ODDS

    def run_sweep(self) -> None:
        """Resample every parameter once. Orders have no session effects and no position bias."""
        if not self.order_rate:
            return
        sample_polya_gamma(
            self._main_effects.likelihood,
            self._labels,
            np.zeros(len(self._rows), np.float32),
            np.ones(1),
            np.zeros_like(self._rows.page_position),
            int(self._rng.integers(2**62)),
        )
        self._main_effects.sample_conditional(self._rng)

    def build_posterior_sample(self, user_indices: Ints) -> dict[str, Floats]:
        """Return the order fields of `LatentEffects`, for the users in `user_indices`."""
        names = ("item_order", "user_order", "scene_order")
        return dict(zip(names, self._main_effects.get_current_values(user_indices), strict=True))


def _create_empty_features(level_count: int) -> Floats:
    return np.zeros((level_count, 0), np.float32)
