"""Tests of the simulation engine: determinism, batching, scene lifetimes and mechanisms."""

from functools import partial

import numpy as np
import pytest

from cloud.heuristics import OracleRanker, RandomRanker
from controller.policies import ConstantPolicy, RandomRefreshPolicy
from sim.arrays import NO_ITEM
from sim.clock import DAY_S
from sim.engine import split_into_shards
from sim.initial_rankings import InitialRankings, PrescoredRanker, score_initial_requests
from sim.popularity_ranker import PopularityRanker
from sim.protocols import Mechanism
from sim.records import RolloutResult
from sim.retrieval import create_retriever

FREQUENT_USERS = {"users.count": 40, "users.sessions_per_day": 12, "days": 1}


def assert_same_impressions(expected, actual, compare_serving=True):
    """Compare two results. `compare_serving` includes the pages' times and mechanisms."""
    expected_log, actual_log = (
        result.log[np.lexsort([result.log.session, result.log.user])]
        for result in (expected, actual)
    )
    assert len(expected_log) > 100
    for name in vars(expected_log):
        if compare_serving or name not in ("page_time_s", "asked", "served"):
            np.testing.assert_array_equal(
                getattr(actual_log, name), getattr(expected_log, name), name
            )
    np.testing.assert_array_equal(actual.exposure.toarray(), expected.exposure.toarray())


def find_consecutive_sessions(sessions):
    """Return the later and the earlier session of each consecutive pair with the same user."""
    sorted_sessions = sessions[np.lexsort([sessions.start_s, sessions.user])]
    is_same_user = np.diff(sorted_sessions.user) == 0
    return sorted_sessions[1:][is_same_user], sorted_sessions[:-1][is_same_user]


class ReversingReranker:
    """A re-ranker that reverses the cloud's order."""

    def score(self, phone):
        return -phone.cloud_scores


def test_result_is_determined_by_the_seed(make_world, simulate_arm):
    assert_same_impressions(simulate_arm(make_world()), simulate_arm(make_world()))
    reseeded = simulate_arm(make_world({"seed": 8})).sessions
    assert (
        reseeded.expected_clicks.sum() != simulate_arm(make_world()).sessions.expected_clicks.sum()
    )


@pytest.mark.parametrize("minutes", [30, 7.3, 1440])
def test_impressions_do_not_depend_on_the_window_length(minutes, make_world, simulate_arm):
    exact = simulate_arm(make_world({**FREQUENT_USERS, "engine.window_minutes": 0}))
    batched = simulate_arm(make_world({**FREQUENT_USERS, "engine.window_minutes": minutes}))
    assert_same_impressions(exact, batched)
    later, earlier = find_consecutive_sessions(batched.sessions)
    is_same_window = later.start_s // (60 * minutes) == earlier.start_s // (60 * minutes)
    assert is_same_window.sum() > 10


def test_impressions_do_not_depend_on_the_shard_count(make_world, simulate_arm):
    world = make_world({**FREQUENT_USERS, "users.count": 80})
    shards = split_into_shards(80, 10)
    assert len(shards) == 8
    shard_results = [simulate_arm(world, users=user_ids) for user_ids in shards]
    assert_same_impressions(simulate_arm(world), RolloutResult.merge(shard_results))


def test_sessions_of_one_user_do_not_overlap(make_world, simulate_arm):
    later, earlier = find_consecutive_sessions(simulate_arm(make_world(FREQUENT_USERS)).sessions)
    assert 0 <= (later.start_s - earlier.end_s).min() < 30


def test_impressions_occur_only_while_their_scene_is_online(make_world, simulate_arm):
    short_lived_scenes = {"evergreen": 0, "per_day": 200, "median_days": 0.002}
    world = make_world({"scenes": short_lived_scenes, "users.count": 2000})
    result = simulate_arm(world)
    is_shown = ~np.isnan(result.log.page_time_s)
    calendar = world.calendar[result.log.scene]
    assert np.array_equal(is_shown, result.log.items[:, ::6] != NO_ITEM)
    assert np.all((result.log.page_time_s >= calendar.online_s[:, None])[is_shown])
    assert np.all((result.log.page_time_s < calendar.offline_s[:, None])[is_shown])
    is_past_offline_time = result.sessions.end_s > calendar.offline_s
    assert is_past_offline_time.sum() > 50


def test_open_scene_is_called_between_online_time_and_first_request(make_world, simulate_arm):
    world = make_world({"engine.window_minutes": 0, "users.count": 100})
    opened_scenes = []

    class SceneCheckingRanker(RandomRanker):
        def open_scene(self, scene, items):
            opened_scenes.append(scene)

        def score(self, request):
            assert set(request.scene) <= set(opened_scenes)
            assert world.calendar.online_s[opened_scenes].max() <= request.time_s.max()
            return super().score(request)

    simulate_arm(world, SceneCheckingRanker(0))
    assert world.calendar.is_cold[opened_scenes].sum() > 5


@pytest.mark.parametrize("pool_size", [1000, 60, 17, 4])
def test_no_item_repeats_under_any_mechanism(pool_size, make_world, simulate_arm):
    world = make_world({"scenes.pool_size": pool_size})
    result = simulate_arm(
        world, OracleRanker(world), RandomRefreshPolicy(0.3, 0), ReversingReranker()
    )
    for items, scene, impression_count in zip(
        result.log.items, result.log.scene, result.sessions.impressions, strict=True
    ):
        assert (
            len(set(items[:impression_count]) & set(world.catalog.pool[scene])) == impression_count
        )
    assert result.sessions.impressions.max() == min(pool_size, 60)
    assert result.exposure.sum() == result.sessions.impressions.sum()


def test_reranker_reorders_only_the_cache_and_refills_are_counted(make_world, simulate_arm):
    zero_leave_overrides = {"behaviour.leave_after_click": 0, "behaviour.leave_after_no_click": 0}
    world = make_world(
        {**zero_leave_overrides, "scenes.per_day": 0, "behaviour.loyalty": 0}, instant=True
    )
    cloud_log = simulate_arm(world).log
    device_result = simulate_arm(
        world, policy=ConstantPolicy(Mechanism.DEVICE), reranker=ReversingReranker()
    )
    first_row = np.argmin(device_result.sessions.start_s)
    order = cloud_log.items[np.nanargmin(cloud_log.page_time_s[:, 0])].tolist()
    expected = order[:6] + order[6:24][::-1] + order[24:48][::-1] + order[48:][::-1]
    assert device_result.log.items[first_row].tolist() == expected
    assert (
        device_result.sessions.decisions[first_row],
        device_result.sessions.cloud_requests[first_row],
    ) == (9, 3)


@pytest.mark.parametrize("retriever_name", ["default", "random"])
def test_refresh_has_no_effect_when_retriever_and_ranker_ignore_history(
    retriever_name, make_world, simulate_arm
):
    world = make_world({"retrieval.session": 0}, instant=True)
    simulate_arm = partial(simulate_arm, retriever=create_retriever(world, retriever_name))
    refreshed = simulate_arm(world, policy=ConstantPolicy(Mechanism.REFRESH))
    assert_same_impressions(simulate_arm(world), refreshed, compare_serving=False)
    assert np.sum(refreshed.log.served == Mechanism.REFRESH) == refreshed.sessions.refreshes.sum()
    assert np.array_equal(refreshed.sessions.refreshes, refreshed.sessions.decisions)


def test_prescored_initial_requests_give_the_same_impressions(make_world, simulate_arm):
    world = make_world({"behaviour.loyalty": 1, "behaviour.base_click_rate": 0.5})
    ranker = OracleRanker(world)
    policy = RandomRefreshPolicy(0.3, 0)
    daily_rankings = [
        score_initial_requests(world, ranker, np.arange(400), day) for day in range(2)
    ]
    prescored_ranker = PrescoredRanker(ranker, InitialRankings.concatenate(daily_rankings))
    assert_same_impressions(
        simulate_arm(world, ranker, policy), simulate_arm(world, prescored_ranker, policy)
    )


def test_a_world_with_no_scene_online_has_no_sessions(make_world, simulate_arm):
    result = simulate_arm(make_world({"scenes": {"evergreen": 0, "per_day": 0}}))
    assert len(result.sessions) == len(result.log) == 0


def test_no_page_is_shown_after_the_period_ends(make_world, simulate_arm):
    hourly_traffic = [0] * 23 + [1]
    result = simulate_arm(make_world({"users.hourly_traffic": hourly_traffic, "users.count": 2000}))
    assert np.nanmax(result.log.page_time_s) < 2 * DAY_S < result.sessions.end_s.max()


def test_nan_ranker_score_is_rejected(make_world, simulate_arm):
    class NanRanker(PopularityRanker):
        def score(self, request):
            return super().score(request) * np.nan

    world = make_world()
    with pytest.raises(ValueError, match="finite score"):
        simulate_arm(world, NanRanker(world.catalog))
