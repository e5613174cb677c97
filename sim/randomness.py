"""Counter-based random numbers: each draw is a hash of the seed and of keys that identify it.

A draw therefore does not depend on the order of draws or on batching, and all arms get common
random numbers. The strings that are passed as keys are hashed, so changing one changes results.
"""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numba.extending import register_jitable

from sim.arrays import Floats, Ints, RngStates, compile_ufunc


@register_jitable
def fold_in(state: Any, key: Any) -> Any:
    """Return the state derived from `state` and the integer `key`, by SplitMix64."""
    bits = state + (np.uint64(key) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@register_jitable
def to_uniform(state: Any) -> Any:
    """Convert `state` to a uniform number in the open interval (0, 1)."""
    return (np.int64(state >> np.uint64(12)) + 0.5) * 2.0**-52


_fold_in_ufunc = compile_ufunc("uint64(uint64, int64)", fold_in)
_to_uniform_ufunc = compile_ufunc("float64(uint64)", to_uniform)


@lru_cache(maxsize=256)
def hash_stream_name(purpose: str) -> int:
    """Return the 56-bit integer key of a named random stream."""
    return int.from_bytes(hashlib.blake2b(purpose.encode(), digest_size=7).digest())


@dataclass(frozen=True)
class KeyedRng:
    """An immutable array of random states, each determined by the keys from which it derives.

    A `sample_*` method returns one value per state, and always the same one. Use `derive` or
    `split` to get independent values.
    """

    state: RngStates

    @classmethod
    def from_seed(cls, seed: int, *keys: str | int | Ints) -> KeyedRng:
        """Return the states for `seed` and `keys`."""
        return cls(np.asarray(np.uint64(0))).derive(seed, *keys)

    def derive(self, *keys: str | int | Ints) -> KeyedRng:
        """Return independent states for further `keys`. Array keys broadcast against `state`."""
        state = self.state
        for key in keys:
            state = _fold_in_ufunc(state, hash_stream_name(key) if isinstance(key, str) else key)
        return KeyedRng(state)

    def split(self, count: int) -> KeyedRng:
        """Return states with a new last axis of `count` independent entries."""
        return KeyedRng(self.state[..., None]).derive(np.arange(count))

    def sample_uniform(self) -> Floats:
        return np.asarray(_to_uniform_ufunc(self.state))

    def sample_exponential(self) -> Floats:
        return -np.log(self.sample_uniform())

    def sample_normal(self) -> Floats:
        radius = np.sqrt(2 * self.derive(0).sample_exponential())  # Box-Muller transform
        return np.asarray(radius * np.cos(2 * np.pi * self.derive(1).sample_uniform()))

    def sample_integers(self, count: int) -> Ints:
        """Return uniform integers from 0 to `count - 1`."""
        return (self.sample_uniform() * count).astype(np.int32)

    def sample_categorical(self, shares: list[float]) -> Ints:
        """Return indices into `shares`, which are probabilities that sum to 1."""
        return np.searchsorted(np.cumsum(shares)[:-1], self.sample_uniform()).astype(np.int32)


def sample_poisson_process(rng: KeyedRng, rates: Floats) -> tuple[Ints, Ints, Floats]:
    """Sample one Poisson process on [0, 1) for each of `rates`, using one state of `rng` each.

    Returns three arrays with an entry per event: the index of its process, its ordinal within that
    process, and its time.
    """
    active_indices = np.arange(len(rates))
    times = np.zeros(len(rates))
    events_by_ordinal: list[tuple[Ints, Ints, Floats]] = []
    while active_indices.size or not events_by_ordinal:
        ordinal = len(events_by_ordinal)
        gaps = KeyedRng(rng.state[active_indices]).derive(ordinal).sample_exponential()
        with np.errstate(divide="ignore"):
            times = times + gaps / rates[active_indices]
        is_in_range = times < 1
        active_indices = active_indices[is_in_range]
        times = times[is_in_range]
        events_by_ordinal.append((active_indices, np.full(active_indices.size, ordinal), times))
    process_indices, ordinals, event_times = (
        np.concatenate(column) for column in zip(*events_by_ordinal, strict=True)
    )
    return process_indices, ordinals, event_times
