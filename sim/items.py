"""The attribute columns and the latent dimension of generated items."""

import numpy as np

from sim.arrays import Floats

LATENT_DIMENSION = 8
"""The length of the hidden embedding of a generated item, category or user."""
THEME_ATTRIBUTES = ("price", "discount", "delivery_time", "portion", "spice", "health")
"""The item attributes over which a scene's theme is defined."""
ITEM_ATTRIBUTES = (*THEME_ATTRIBUTES, "rating", "sales")
PRICE_INDEX = ITEM_ATTRIBUTES.index("price")
RATING_INDEX = ITEM_ATTRIBUTES.index("rating")
SALES_INDEX = ITEM_ATTRIBUTES.index("sales")


def compute_popularity(attributes: Floats) -> Floats:
    """Return the sum of each item's rating and sales, scaled to a standard deviation of 1."""
    return np.asarray(
        attributes[..., [RATING_INDEX, SALES_INDEX]].sum(axis=-1) / np.sqrt(2 + 2 * 0.6**2)
    )
