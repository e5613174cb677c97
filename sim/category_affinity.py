"""The priority that a retriever adds to each category, from the profile, clicks and noise."""

import numpy as np

from scenarios.system import RetrievalSettings
from sim.arrays import Bools, Floats, Ints, RngStates, compile_kernel, make_contiguous
from sim.observations import Catalog, Query
from sim.randomness import KeyedRng, fold_in, to_uniform

CLICK_WEIGHT_DECAY = 0.7
"""The factor by which each later click in the session reduces a click's weight."""


class CategoryAffinity:
    """Computes each session's affinity for each category, from observable data only."""

    def __init__(self, catalog: Catalog, settings: RetrievalSettings, seed: int) -> None:
        assert catalog.audience is not None
        self._settings = settings
        self._rng = KeyedRng.from_seed(seed, "retrieval")
        self._profile_weights = settings.profile * catalog.audience.T
        self._item_category = catalog.category

    def __call__(self, query: Query) -> Floats:
        """Return the affinities of the sessions in `query`, with shape [B, categories]."""
        rng_state = self._rng.derive(query.user, query.session).state
        profile, weights = make_contiguous(query.profile, self._profile_weights)
        affinity = _compute_prior_affinity(profile, weights, rng_state, self._settings.noise)
        seen_items, clicked = make_contiguous(query.history.items, query.history.clicked)
        _add_click_affinity(
            affinity, self._item_category, seen_items, clicked, self._settings.session
        )
        return affinity


@compile_kernel
def _compute_prior_affinity(
    profile: Floats, weights: Floats, rng_state: RngStates, noise_std: float
) -> Floats:
    """Return `profile @ weights` plus uniform noise.

    The product is a loop because a matmul's rounding would depend on the batch.
    """
    affinity = np.empty((len(rng_state), weights.shape[1]), np.float32)
    for row in range(len(rng_state)):
        for category in range(weights.shape[1]):
            uniform = to_uniform(fold_in(rng_state[row], category))
            affinity[row, category] = noise_std * 12**0.5 * uniform
        for axis in range(len(weights)):
            for category in range(weights.shape[1]):
                affinity[row, category] += profile[row, axis] * weights[axis, category]
    return affinity


@compile_kernel
def _add_click_affinity(
    affinity: Floats, item_category: Ints, seen_items: Ints, clicked: Bools, latest_weight: float
) -> None:
    """Add each click's weight to its category. It decays from `latest_weight` with age."""
    for row in range(len(seen_items)):
        weight = latest_weight
        for slot in range(seen_items.shape[1] - 1, -1, -1):
            if clicked[row, slot]:
                affinity[row, item_category[seen_items[row, slot]]] += weight
                weight *= CLICK_WEIGHT_DECAY
