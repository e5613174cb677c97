"""The built-in retrievers, which select the candidates that the cloud ranks."""

import numpy as np

from sim.arrays import NO_ITEM, Ints, RngStates, compile_kernel
from sim.observations import Query
from sim.protocols import Retriever
from sim.randomness import KeyedRng, fold_in, to_uniform
from sim.world import World


def create_retriever(world: World, name: str = "default") -> Retriever:
    """Return the built-in retriever called `name`: "random", or the default one of `world`."""
    if name == "random":
        return RandomRetriever(world.catalog.pool, world.scenario.seed)
    return world.create_default_retriever()


class RandomRetriever(Retriever):
    """Retrieves unseen items in a uniformly random order that is fixed for each session."""

    def __init__(self, pool: Ints, seed: int) -> None:
        self._pool = pool
        self._pool_sizes = (pool != NO_ITEM).sum(axis=1)
        self._rng = KeyedRng.from_seed(seed, "session")

    def retrieve(self, query: Query, count: int) -> Ints:
        rng_state = self._rng.derive(query.user, query.session, "retrieval").state
        seen_items = np.ascontiguousarray(query.history.items)
        return _sample_unseen_items(
            self._pool, self._pool_sizes, query.scene, rng_state, seen_items, count
        )


@compile_kernel
def _sample_unseen_items(
    pool: Ints, pool_sizes: Ints, scenes: Ints, rng_state: RngStates, seen_items: Ints, count: int
) -> Ints:
    """Return the first `count` unseen items of a partial Fisher-Yates shuffle of each pool."""
    candidates = np.full((len(scenes), count), NO_ITEM, np.int32)
    for row in range(len(scenes)):
        pool_size = pool_sizes[scenes[row]]
        shuffled_items = pool[scenes[row], :pool_size].copy()
        candidate_count = 0
        for index in range(pool_size):
            uniform = to_uniform(fold_in(rng_state[row], index))
            swap_index = index + int(uniform * (pool_size - index))
            item = shuffled_items[swap_index]
            shuffled_items[swap_index] = shuffled_items[index]
            if item not in seen_items[row]:
                candidates[row, candidate_count] = item
                candidate_count += 1
                if candidate_count == count:
                    break
    return candidates
