"""The rankers that need no training."""

import numpy as np

from sim.arrays import Floats, Ints
from sim.behaviour import Page, SessionKeys
from sim.observations import Request
from sim.protocols import Ranker
from sim.randomness import KeyedRng
from sim.world import World


class RandomRanker(Ranker):
    """Ranks candidates in a random order that is fixed for each session."""

    def __init__(self, seed: int) -> None:
        self._rng = KeyedRng.from_seed(seed, "random ranker")

    def score(self, request: Request) -> Floats:
        session_rng = self._rng.derive(request.user[:, None], request.session[:, None])
        return session_rng.derive(request.candidates).sample_uniform()


class ExplorationRanker(Ranker):
    """Ranks a fraction `share` of sessions in random order, and the others with `ranker`."""

    def __init__(self, ranker: Ranker, share: float, seed: int) -> None:
        self._ranker = ranker
        self._share = share
        self._random_ranker = RandomRanker(seed)
        self._rng = KeyedRng.from_seed(seed, "exploration")

    def open_scene(self, scene: int, items: Ints) -> None:
        self._ranker.open_scene(scene, items)

    def score(self, request: Request) -> Floats:
        session_rng = self._rng.derive(request.user, request.session)
        is_exploring = session_rng.sample_uniform() < self._share
        return np.where(
            is_exploring[:, None], self._random_ranker.score(request), self._ranker.score(request)
        )


class OracleRanker(Ranker):
    """Scores candidates by their true log-odds of a click, given the session's current intent.

    It reads the hidden click model, which no real system can do.
    """

    def __init__(self, world: World) -> None:
        self._world = world

    def score(self, request: Request) -> Floats:
        world = self._world
        behaviour = world.create_behaviour(world.create_population(request.user))
        rng_state = world.create_session_rng(request.user, request.session).state
        row_indices = np.arange(len(rng_state))
        seen_count = request.history.items.shape[1]
        # All candidates are scored as one page, with item 0 substituted for the padding.
        feeds = np.hstack([request.history.items, request.candidates]).clip(0)
        page_index = seen_count // world.scenario.serving.page_size
        probability = behaviour.predict_click_probabilities(
            SessionKeys(row_indices, request.scene, rng_state),
            Page(page_index, row_indices, feeds, seen_count, feeds.shape[1]),
        )
        probability = np.clip(probability, 1e-12, 1 - 1e-12)
        return np.log(probability / (1 - probability))
