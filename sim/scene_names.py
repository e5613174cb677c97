"""Display names for generated scenes, derived from their themes."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from sim.arrays import Bools, Floats
from sim.items import THEME_ATTRIBUTES
from sim.randomness import KeyedRng

# Each pair describes a low and a high value of the attribute.
_ADJECTIVES_BY_ATTRIBUTE = {
    "price": ("cheap", "upmarket"),
    "discount": ("full-price", "discounted"),
    "delivery_time": ("quick", "slow-cooked"),
    "portion": ("light", "hearty"),
    "spice": ("mild", "spicy"),
    "health": ("indulgent", "healthy"),
}
_OCCASIONS = ("breakfast", "brunch", "lunch", "picnic", "snacks", "dinner", "supper", "feast")


def generate_scene_names(
    names: Iterable[str], listed_names: set[str], themes: Floats, is_evergreen: Bools, rng: KeyedRng
) -> list[str]:
    """Return a unique display name, such as "Spicy, cheap lunch", for each of `names`.

    A name in `listed_names` is unchanged. A duplicate gets a numeric suffix.
    """
    used_names = set(listed_names)
    duplicate_counts = Counter[str]()
    occasion_indices = rng.sample_integers(len(_OCCASIONS))
    display_names = []
    for index, name in enumerate(names):
        if name not in listed_names:
            noun = "staples" if is_evergreen[index] else _OCCASIONS[occasion_indices[index]]
            base_name = f"{_describe_theme(themes[index])} {noun}".capitalize()
            name = base_name
            while name in used_names:
                duplicate_counts[base_name] += 1
                name = f"{base_name} {duplicate_counts[base_name] + 1}"
            used_names.add(name)
        display_names.append(name)
    return display_names


def _describe_theme(theme: Floats) -> str:
    """Return the adjectives for the two attributes with the largest magnitude in `theme`."""
    return ", ".join(
        _ADJECTIVES_BY_ATTRIBUTE[THEME_ATTRIBUTES[index]][int(theme[index] > 0)]
        for index in np.argsort(-np.abs(theme))[:2]
    )
