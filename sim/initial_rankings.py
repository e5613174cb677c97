"""Precomputed scores for the initial request of each session.

That request is the same in every arm, so arms with the same ranker can share its scores.
"""

from dataclasses import dataclass

import numpy as np

from sim.arrays import Floats, Ints, RowBatch
from sim.observations import History, Query, Request, make_session_key
from sim.protocols import Ranker
from sim.visits import MAX_SATISFACTION, generate_visits, should_start_session
from sim.world import World


@dataclass(frozen=True)
class InitialRankings(RowBatch):
    """One ranker's scores for the initial requests of some sessions."""

    session_key: Ints  # [sessions]
    scores: Floats  # [sessions, candidates]


def score_initial_requests(
    world: World, ranker: Ranker, user_ids: Ints, day: int
) -> InitialRankings:
    """Score the initial request of every visit on `day` that could become a session in any arm."""
    users = world.create_population(user_ids)
    visits = generate_visits(day, world, users)
    loyalty = world.scenario.behaviour.loyalty
    visits = visits[should_start_session(visits, np.asarray(MAX_SATISFACTION), loyalty)]
    retriever = world.create_default_retriever()
    for scene in np.unique(visits.scene):
        for stage in (retriever, ranker):
            stage.open_scene(int(scene), world.catalog.stock(scene))
    no_items = np.zeros((len(visits), 0), np.int32)
    query = Query(
        user=users.id[visits.user_indices],
        session=visits.session,
        profile=users.profile[visits.user_indices],
        scene=visits.scene,
        time_s=visits.time_s,
        history=History(no_items, no_items.astype(bool), no_items.astype(np.float32)),
    )
    request = query.with_candidates(retriever.retrieve(query, world.scenario.candidate_count))
    scores = ranker.score(request) if len(visits) else request.candidates.astype(np.float32)
    return InitialRankings(make_session_key(request.user, request.session), scores)


class PrescoredRanker(Ranker):
    """Looks up the scores of initial requests, and delegates re-freshes to `ranker`."""

    def __init__(self, ranker: Ranker, rankings: InitialRankings) -> None:
        self._ranker = ranker
        self._rankings = rankings[np.argsort(rankings.session_key)]

    def open_scene(self, scene: int, items: Ints) -> None:
        self._ranker.open_scene(scene, items)

    def score(self, request: Request) -> Floats:
        is_refresh = request.history.items.shape[1] > 0
        if is_refresh:
            return self._ranker.score(request)
        session_keys = make_session_key(request.user, request.session)
        return self._rankings.scores[np.searchsorted(self._rankings.session_key, session_keys)]
