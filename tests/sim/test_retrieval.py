"""Tests of the default retriever of a generated world."""

from dataclasses import replace

import numpy as np
import pytest

from controller.policies import AfterClickPolicy, ConstantPolicy
from sim.category_affinity import CLICK_WEIGHT_DECAY
from sim.generated.retrieval import CategoryRetriever
from sim.items import compute_popularity
from sim.protocols import Mechanism
from sim.retrieval import create_retriever


@pytest.mark.parametrize("page_index", [0, 3])
def test_merge_matches_a_full_scan_of_the_pool(page_index, make_world, simulate_arm):
    world = make_world({"retrieval.noise": 0})
    catalog = world.catalog
    settings = world.scenario.retrieval
    retriever = CategoryRetriever(catalog, settings, 0)
    log = simulate_arm(world).log.filter_by_page_shown(3)[:40]
    for scene, items in enumerate(catalog.pool):
        retriever.open_scene(scene, items)
    query = log.build_request(page_index, log.items)
    for row, candidates in enumerate(retriever.retrieve(query, 30)):
        pool = catalog.pool[query.scene[row]]
        seen_items = query.history.items[row]
        categories = catalog.category[pool]
        popularity = compute_popularity(catalog.attributes[pool])
        is_same_category = categories[:, None] == categories
        category_rank = (is_same_category & (popularity[:, None] < popularity)).sum(1)
        affinity = settings.profile * catalog.audience[categories] @ query.profile[row, :8]
        priority = popularity + affinity - settings.diversity * category_rank
        for age, item in enumerate(seen_items[query.history.clicked[row]][::-1]):
            click_weight = settings.session * CLICK_WEIGHT_DECAY**age
            priority[categories == catalog.category[item]] += click_weight
        priority[np.isin(pool, seen_items)] = -np.inf
        assert candidates.tolist() == pool[np.argsort(-priority)[:30]].tolist()


def test_refresh_retrieves_new_items_only_after_a_click(make_world, simulate_arm):
    world = make_world({"behaviour.loyalty": 0}, instant=True)

    def simulate_items(policy):
        log = simulate_arm(world, policy=policy).log
        return log.items[np.lexsort([log.session, log.user])]

    device_items = simulate_items(ConstantPolicy(Mechanism.DEVICE))
    refresh_items = simulate_items(ConstantPolicy(Mechanism.REFRESH))
    assert np.array_equal(refresh_items, simulate_items(AfterClickPolicy(6)))
    is_full_feed = (device_items[:, -1] >= 0) & (refresh_items[:, -1] >= 0)
    new_item_counts = [
        len(set(refresh_items[row]) - set(device_items[row]))
        for row in np.flatnonzero(is_full_feed)
    ]
    assert np.mean(new_item_counts) > 3


def test_retriever_does_not_read_hidden_state(make_world, simulate_arm):
    """Erasing all of a world's hidden state does not change the retrieved items."""
    world = make_world()
    nan_parameters = {
        name: np.nan * getattr(world.items, name)
        for name in ("bias", "embedding", "category_embedding")
    }
    erased_world = replace(
        world,
        scenario=world.scenario.model_copy(update={"behaviour": None}),
        items=world.items._replace(**nan_parameters),
        calendar=None,
        scenes=replace(world.scenes, attribute_weights=None, bias=None),
    )
    query = simulate_arm(world).log.filter_by_page_shown(2).build_request(2, None)
    candidates_by_world = []
    for retriever in map(create_retriever, (world, erased_world)):
        for scene, items in enumerate(world.catalog.pool):
            retriever.open_scene(scene, items)
        candidates_by_world.append(retriever.retrieve(query, 48))
    assert np.array_equal(*candidates_by_world)
    # The audience profiles are only a noisy estimate of the category embeddings.
    cosine_similarity = (world.catalog.audience * world.items.category_embedding).sum(axis=1)
    assert 0.6 < cosine_similarity.mean() < 0.9
