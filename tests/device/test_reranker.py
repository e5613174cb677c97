"""Tests of the trained on-device re-ranker and its int8 model."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from cloud.heuristics import RandomRanker
from device.inference import DeviceReranker
from device.training import train_device_model
from sim.arrays import NO_ITEM
from sim.observations import Phone

SESSION_COUNT = 300
CACHE_SIZE = 24


@pytest.fixture(scope="module")
def world(make_world):
    strong_intent = {"behaviour.intent": 4, "behaviour.base_click_rate": 0.02}
    return make_world({**strong_intent, "users.count": 5000, "engine.window_minutes": 360})


@pytest.fixture(scope="module")
def log(world, simulate_arm):
    return simulate_arm(world, RandomRanker(0)).log


@pytest.fixture(scope="module")
def trained_model(world, log):
    return train_device_model(RandomRanker(0), world.catalog, log, epoch_count=2, seed=0)


@pytest.fixture(scope="module")
def reranker(trained_model):
    return DeviceReranker(trained_model.int8, trained_model.item_vectors)


@pytest.fixture(scope="module")
def make_phone(world, log):
    """Return a factory of device states before the third page, with caches of all lengths."""
    sessions = log.filter_by_page_shown(2)[:SESSION_COUNT]
    rng = np.random.default_rng(0)
    is_cached = np.arange(CACHE_SIZE) < rng.integers(1, CACHE_SIZE + 1, (SESSION_COUNT, 1))
    cache = np.where(is_cached, world.catalog.pool[sessions.scene, :CACHE_SIZE], NO_ITEM)
    cloud_scores = np.where(is_cached, rng.random(cache.shape), 0).astype(np.float32)

    def build_phone(row_indices=slice(None), depth=12):
        batch = sessions[row_indices]
        return Phone(
            user=batch.user,
            session=batch.session,
            history=batch.get_history(depth),
            known_to_cloud=np.zeros(len(batch), np.int32),
            cache=cache[row_indices],
            cloud_scores=cloud_scores[row_indices],
            seen_scores=None,
        )

    return build_phone


def test_scores_do_not_depend_on_other_sessions_in_the_batch(reranker, make_phone):
    phone = make_phone()
    full_batch_scores = reranker.score(phone)
    single_rows = [np.array([row]) for row in range(SESSION_COUNT)]
    for row_indices in [*single_rows, np.arange(SESSION_COUNT - 1, 0, -7)]:
        is_cached = phone.cache[row_indices] != NO_ITEM
        actual = reranker.score(make_phone(row_indices))
        assert np.array_equal(actual[is_cached], full_batch_scores[row_indices][is_cached])


def test_empty_history_gives_finite_scores(reranker, make_phone):
    assert np.isfinite(reranker.score(make_phone(depth=0))).all()


def test_click_raises_the_scores_of_cached_items_in_its_category(reranker, make_phone, world):
    phone = make_phone()

    def score_with_clicks(clicked):
        dwell_s = np.where(clicked, 10, 0).astype(np.float32)
        history = replace(phone.history, clicked=clicked, dwell_s=dwell_s)
        return reranker.score(replace(phone, history=history))

    no_clicks = np.zeros_like(phone.history.clicked)
    last_item_clicked = no_clicks.copy()
    last_item_clicked[:, -1] = True
    score_change = score_with_clicks(last_item_clicked) - score_with_clicks(no_clicks)
    item_category = world.catalog.category
    is_cached = phone.cache != NO_ITEM
    is_same_category = item_category[phone.cache] == item_category[phone.history.items[:, -1:]]
    same_category_change = score_change[is_cached & is_same_category].mean()
    other_category_change = score_change[is_cached & ~is_same_category].mean()
    assert same_category_change > other_category_change + 0.5


def test_int8_scores_are_close_to_fp32_with_few_ties(reranker, trained_model, make_phone):
    phone = make_phone()
    is_cached = phone.cache != NO_ITEM
    fp32_reranker = DeviceReranker(trained_model.fp32, trained_model.item_vectors)
    int8_scores = reranker.score(phone)[is_cached]
    fp32_scores = fp32_reranker.score(phone)[is_cached]
    assert np.corrcoef(int8_scores, fp32_scores)[0, 1] > 0.995
    assert len(np.unique(int8_scores)) > 0.99 * len(int8_scores)


def test_int8_model_is_small_statically_quantized_and_has_no_source_paths(trained_model):
    graph = onnx.load_from_string(trained_model.int8).graph
    operator_types = {node.op_type for node in graph.node}
    assert "QuantizeLinear" in operator_types
    assert "DynamicQuantizeLinear" not in operator_types
    weights = [
        onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer if len(tensor.dims) == 2
    ]
    assert len(weights) == 5
    assert all(weight.dtype == np.int8 and np.abs(weight).max() <= 64 for weight in weights)
    assert len(trained_model.int8) < 200_000
    assert b".py" not in trained_model.int8
