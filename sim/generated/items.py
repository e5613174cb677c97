"""Generate the items of a world: their observable attributes and their hidden parameters."""

from typing import NamedTuple

import numpy as np

from scenarios.world import ItemSettings
from sim.arrays import Floats, Ints
from sim.items import LATENT_DIMENSION, THEME_ATTRIBUTES
from sim.randomness import KeyedRng

COMMON_ATTRIBUTE_WEIGHTS = (-0.25, 0.25, -0.2, 0.1, 0.0, 0.0)
"""The log-odds of a click per standard deviation of each theme attribute, in every scene.

Users prefer items that are cheap, discounted, quickly delivered and large.
"""


class ItemParameters(NamedTuple):
    """The parameters of all generated items. Only the first two fields are observable."""

    category: Ints  # [items]
    attributes: Floats  # [items, ITEM_ATTRIBUTES], standard normal
    bias: Floats  # [items], standard normal
    embedding: Floats  # [items, LATENT_DIMENSION], unit length
    category_embedding: Floats  # [categories, LATENT_DIMENSION], unit length


def generate_items(settings: ItemSettings, seed: int) -> ItemParameters:
    """Sample items whose embeddings and attributes cluster around those of their category."""
    item_rng = KeyedRng.from_seed(seed, "item").split(settings.count)
    category_rng = KeyedRng.from_seed(seed, "category").split(settings.categories)
    category = item_rng.derive("category").sample_integers(settings.categories)

    category_embedding = _sample_unit_vectors(category_rng.derive("style"))
    embedding_noise = _sample_unit_vectors(item_rng.derive("style"))
    embedding = _normalize_vectors(category_embedding[category] + 0.4 * embedding_noise)

    category_attributes = category_rng.derive("traits").split(len(THEME_ATTRIBUTES)).sample_normal()
    attribute_noise = item_rng.derive("traits").split(len(THEME_ATTRIBUTES)).sample_normal()
    theme_attributes = 0.6 * category_attributes[category] + 0.8 * attribute_noise

    bias = item_rng.derive("appeal").sample_normal()
    review_noise = item_rng.derive("reviews").split(2).sample_normal()
    rating_and_sales = 0.6 * bias[:, None] + 0.8 * review_noise
    attributes = np.hstack([theme_attributes, rating_and_sales])
    return ItemParameters(category, attributes, bias, embedding, category_embedding)


def generate_audience_profiles(items: ItemParameters, seed: int) -> Floats:
    """Return a platform's noisy estimate of the preferences of the users of each category."""
    rng = KeyedRng.from_seed(seed, "audience").split(len(items.category_embedding))
    return _normalize_vectors(0.8 * items.category_embedding + 0.6 * _sample_unit_vectors(rng))


def _sample_unit_vectors(rng: KeyedRng) -> Floats:
    return _normalize_vectors(rng.split(LATENT_DIMENSION).sample_normal())


def _normalize_vectors(vectors: Floats) -> Floats:
    lengths: Floats = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / lengths
