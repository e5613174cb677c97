"""Tests of the contract that every learned ranker must meet, on the CPU and on a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from cloud.accelerator import choose_accelerator
from cloud.click_network import ClickNetwork
from cloud.features import build_page_examples, encode_request
from cloud.online import OnlineRanker
from cloud.scoring import LearnedRanker, create_onnx_scorer
from cloud.trained_model import TrainedCloudModel
from cloud.training import TrainingDataset, export_network, train_cloud_model, train_network
from cygnet import InputError
from cygnet.pipeline.cache import DiskCache
from scenarios.models import TRAINED_RANKERS, OnlineUpdateSettings, RankerSettings
from sim.arrays import NO_ITEM
from sim.items import PRICE_INDEX

HAS_GPU = torch.cuda.is_available()
MODEL_NAMES = [
    name if name in ("swan", "ple") else pytest.param(name, marks=pytest.mark.slow)
    for name in TRAINED_RANKERS
]
ACCELERATORS = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not HAS_GPU, reason="no GPU"))]
EPOCH_COUNT = 1
LOG_COPY_COUNT = 4
LOW_PRICE_CTR = 0.4
HIGH_PRICE_CTR = 0.05


@pytest.fixture(scope="module")
def synthetic_log(world, log):
    """Return copies of `log` with independent clicks, whose rate depends only on item price."""
    log = log[np.tile(np.arange(len(log)), LOG_COPY_COUNT)]
    is_low_price = world.catalog.attributes[log.items, PRICE_INDEX] < 0
    click_probability = np.where(is_low_price, LOW_PRICE_CTR, HIGH_PRICE_CTR)
    clicked = np.random.default_rng(0).random(log.items.shape) < click_probability
    return replace(log, clicked=clicked & (log.items != NO_ITEM))


@pytest.fixture(scope="module")
def dataset(world, synthetic_log):
    """Return a training dataset that excludes the cold-start scenes."""
    training_log = synthetic_log[~world.calendar.is_cold[synthetic_log.scene]]
    return TrainingDataset.from_log(world.catalog, training_log, RankerSettings(name="swan"))


@pytest.fixture(scope="module", params=ACCELERATORS)
def accelerator(request):
    return request.param


@pytest.fixture(scope="module")
def get_trained_model(dataset, accelerator):
    """Return a function that trains each model once, and always loads it from the model cache."""
    cache = DiskCache()

    def load_or_train(name):
        cache_key = name + accelerator
        if not cache.load(TrainedCloudModel, cache_key):
            settings = RankerSettings(name=name)
            cache.save(train_cloud_model(settings, dataset, EPOCH_COUNT, 0, accelerator), cache_key)
        return cache.load(TrainedCloudModel, cache_key)

    return load_or_train


@pytest.fixture(scope="module", params=MODEL_NAMES)
def trained_model(request, get_trained_model):
    return get_trained_model(request.param)


def open_all_scenes(ranker, world):
    for scene, items in enumerate(world.catalog.pool):
        ranker.open_scene(scene, items)
    return ranker


@pytest.fixture(scope="module")
def ranker(trained_model, world):
    return open_all_scenes(LearnedRanker(trained_model, world.catalog), world)


@pytest.mark.parametrize("page", [0, 2], ids=["empty history", "third page"])
def test_known_click_rates_are_recovered_in_unseen_scenes(page, ranker, world, synthetic_log):
    cold_log = synthetic_log[world.calendar.is_cold[synthetic_log.scene]]
    cold_log = cold_log.filter_by_page_shown(page)[:300]
    items = cold_log.items[:, :6]
    predicted_ctr = 1 / (1 + np.exp(-ranker.score(cold_log.build_request(page, items))))
    price = world.catalog.attributes[items, PRICE_INDEX]
    assert predicted_ctr[price < -0.5].mean() == pytest.approx(LOW_PRICE_CTR, abs=0.02)
    assert predicted_ctr[price > 0.5].mean() == pytest.approx(HIGH_PRICE_CTR, abs=0.015)


def test_score_does_not_depend_on_other_requests_or_candidates(ranker, world, synthetic_log):
    sessions = synthetic_log.filter_by_page_shown(1)[:80]
    items = world.catalog.pool[sessions.scene, :30]
    single_score = ranker.score(sessions[5:6].build_request(1, items[5:6, 7:8]))
    batch_scores = ranker.score(sessions.build_request(1, items))
    assert single_score[0, 0] == pytest.approx(batch_scores[5, 7], abs=1e-3)


def test_unknown_users_and_items_get_finite_scores(ranker, synthetic_log):
    sessions = synthetic_log[:2]
    sessions = replace(
        sessions, user=np.array([10**9, -1]), profile=np.zeros_like(sessions.profile)
    )
    assert np.isfinite(ranker.score(sessions.build_request(0, np.full((2, 3), NO_ITEM)))).all()


def test_loaded_weights_match_the_onnx_export_and_are_not_shared(
    trained_model, ranker, world, synthetic_log
):
    sessions = synthetic_log.filter_by_page_shown(1)[:80]
    request = sessions.build_request(1, world.catalog.pool[sessions.scene, :30])
    batches = [encode_request(request, world.catalog, ranker.scene_store.features)]
    network = ClickNetwork.load(trained_model)
    zeroed_network = ClickNetwork.load(trained_model)
    for parameter in zeroed_network.parameters():
        parameter.data.zero_()
    onnx_scores = create_onnx_scorer(trained_model.onnx)(batches)
    assert network.score(batches) == pytest.approx(onnx_scores, abs=2e-3)
    assert np.ptp(zeroed_network.score(batches)) == 0


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_trace_cached_with_other_table_sizes_gives_an_identical_export(name, dataset):
    config = dataset.build_model_config(RankerSettings(name=name), "cpu")
    small_sizes = config.sizes._replace(
        item_count=5, category_count=2, scene_count=1, binned_attribute_count=1
    )
    small_config = config.model_copy(update={"sizes": small_sizes})
    network = ClickNetwork(config).eval()
    traces = {}

    def store_trace(key, create_trace):
        return traces.setdefault(key, create_trace())

    export_network(ClickNetwork(small_config), small_config, dataset.examples, store_trace)
    cached_export = export_network(network, config, dataset.examples, lambda key, _: traces[key])
    assert cached_export == export_network(network, config, dataset.examples)


def test_same_seed_gives_identical_weights(get_trained_model, dataset, accelerator):
    expected = ClickNetwork.load(get_trained_model("swan"))
    config = dataset.build_model_config(RankerSettings(name="swan"), accelerator)
    actual = train_network(config, dataset, EPOCH_COUNT, seed=0)
    assert all(map(torch.equal, expected.parameters(), actual.parameters(), strict=True))


def test_page_features_do_not_leak_current_or_future_feedback(world, log, dataset):
    sessions = log.filter_by_page_shown(2)[:50]
    is_third_page_or_later = np.arange(60) >= 12
    modified_sessions = replace(
        sessions,
        clicked=sessions.clicked ^ is_third_page_or_later,
        dwell_s=sessions.dwell_s + is_third_page_or_later,
    )
    original = build_page_examples(sessions, world.catalog, dataset.scene_features).inputs
    modified = build_page_examples(modified_sessions, world.catalog, dataset.scene_features).inputs
    # The first 150 rows are the first three pages of the 50 sessions.
    for original_column, modified_column in zip(original, modified, strict=True):
        assert np.array_equal(original_column[:150], modified_column[:150])
    assert not np.array_equal(original.session_match[150:], modified.session_match[150:])


def test_online_update_for_a_new_scene_applies_only_after_the_delay(
    get_trained_model, world, synthetic_log
):
    trained_model = get_trained_model("swan")
    scene = int(np.flatnonzero(world.calendar.is_cold)[0])
    updates = OnlineUpdateSettings(every_minutes=30, delay_minutes=10)
    online_ranker = open_all_scenes(OnlineRanker(trained_model, world.catalog, updates, 0), world)
    sessions = synthetic_log[:1500]
    all_clicked = replace(sessions, scene=np.full(1500, scene), clicked=sessions.items != NO_ITEM)
    online_ranker.observe(all_clicked, np.full(1500, 1_700.0))
    online_ranker.observe(
        replace(all_clicked, clicked=~all_clicked.clicked), np.full(1500, 1_900.0)
    )

    def compute_scores(ranker, time_s):
        request = all_clicked[:20].build_request(0, all_clicked.items[:20, :6])
        return ranker.score(replace(request, time_s=np.full(20, time_s)))

    # The two updates are deployed at 2,400 s and 4,200 s.
    frozen_ranker = open_all_scenes(LearnedRanker(trained_model, world.catalog), world)
    frozen_scores = compute_scores(frozen_ranker, 0)
    assert compute_scores(online_ranker, 2_401).mean() > frozen_scores.mean() + 0.5
    assert compute_scores(online_ranker, 2_399) == pytest.approx(frozen_scores, abs=2e-3)
    assert compute_scores(online_ranker, 4_201).mean() < compute_scores(online_ranker, 4_199).mean()


def test_auto_selects_a_gpu_if_one_is_available():
    assert choose_accelerator("auto") == ("cuda" if HAS_GPU else "cpu")


@pytest.mark.skipif(HAS_GPU, reason="a GPU is available")
def test_cuda_without_a_gpu_is_rejected():
    with pytest.raises(InputError, match="Use 'cpu' or 'auto'") as exception_info:
        choose_accelerator("cuda")
    assert exception_info.value.parameter == "accelerator"


@pytest.mark.parametrize(("scene_input", "expect_equal"), [("id", True), ("attributes", False)])
def test_baseline_distinguishes_unseen_scenes_only_by_attributes(
    scene_input, expect_equal, dataset
):
    inputs = dataset.examples.inputs.select_rows(np.s_[:20])
    inputs = inputs._replace(scene=np.zeros_like(inputs.scene))
    negated_inputs = inputs._replace(scene_attributes=-inputs.scene_attributes)
    settings = RankerSettings(name="ple", scene_input=scene_input)
    network = ClickNetwork(dataset.build_model_config(settings, "cpu")).eval()
    assert np.array_equal(network.score([inputs]), network.score([negated_inputs])) is expect_equal
