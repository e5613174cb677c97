"""Tests of how plug-ins are loaded, isolated and validated."""

import threading
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

import cygnet
from cygnet.plugins import Choice, CustomRanker, CustomRetriever, Mechanism, Policy
from sim.scenes import generate_calendar
from sim.world import World

SMALL_SCENARIO = {
    "replicates": 1,
    "days": 1,
    "users": {"count": 300},
    "training": {"warmup_days": 2, "warmup_users": 200},
}
RANKER_PLUGIN_SCENARIO = {**SMALL_SCENARIO, "arms": {"a": {"cloud": "plugin:custom"}}}
INSTALLED_PLUGIN_SOURCE = """
from cygnet.plugins import CustomRanker

class CheapestFirstRanker(CustomRanker):
    def fit(self, catalog, log):
        self.price = catalog.attributes[:, 0]
        CheapestFirstRanker.scene_count = len(catalog.pool)

    def score(self, request):
        return -self.price[request.candidates]
"""


def test_entry_point_ranker_is_loaded_and_gets_no_future_scenes(tmp_path, monkeypatch):
    (tmp_path / "my_plugins.py").write_text(INSTALLED_PLUGIN_SOURCE)
    metadata_directory = tmp_path / "my_plugins-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: my_plugins\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[cygnet.plugins]\ncheap = my_plugins:CheapestFirstRanker\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    arms = {"a": {"cloud": "random"}, "b": {"cloud": "plugin:cheap"}}
    run = cygnet.run({**SMALL_SCENARIO, "arms": arms}, out=tmp_path, workers=1)
    assert run.report.arms["b"].true_lift.low > 0
    calendar = generate_calendar(run.scenario)
    scene_count = import_module("my_plugins").CheapestFirstRanker.scene_count
    assert scene_count == np.sum(~calendar.is_cold) < len(calendar)


class WrongShapeRanker(CustomRanker):
    def score(self, request):
        return np.zeros(1)


class InvalidFallbackPolicy(Policy):
    def decide(self, moment):
        refresh = np.full(len(moment), Mechanism.REFRESH)
        return Choice(refresh, refresh)


class WrongShapePolicy(Policy):
    def decide(self, moment):
        return Choice(np.zeros(len(moment) + 1), np.zeros(len(moment)))


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"cloud": "plugin:shrot"}, "Did you mean 'short'"),
        ({"cloud": "plugin:fallback"}, "has no method"),
        ({"cloud": "plugin:short"}, "one finite score for each candidate"),
        ({"policy": "plugin:fallback"}, r"`Choice.second` must be 0 \(CLOUD\) or 1 .*; got 2"),
        ({"policy": "plugin:long"}, "`Choice.first` must have shape"),
    ],
)
def test_plugin_that_violates_its_protocol_is_rejected(arm, message, small_run, tmp_path):
    plugins = {
        "short": WrongShapeRanker(),
        "fallback": InvalidFallbackPolicy(),
        "long": WrongShapePolicy(),
    }
    with pytest.raises(cygnet.InputError, match=message):
        cygnet.run(
            small_run.scenario, {"arms": {"a": arm}}, out=tmp_path, workers=1, plugins=plugins
        )


class MutatingRanker(CustomRanker):
    """Modifies the arrays that it receives."""

    def fit(self, catalog, log):
        catalog.attributes[:] = 0

    def open_scene(self, scene, items):
        items[:] = items[::-1]

    def score(self, request):
        return np.zeros(request.candidates.shape)


def test_plugin_cannot_mutate_the_world_of_another_arm(tmp_path):
    def simulate_ctr_of_arm_a(arm_b_ranker):
        arms = {"b": {"cloud": arm_b_ranker}, "a": {"cloud": "default"}}
        plugins = {"mutating": MutatingRanker}
        run = cygnet.run({**SMALL_SCENARIO, "arms": arms}, plugins=plugins, out=tmp_path, workers=1)
        return run.report.arms["a"].metrics["ctr"].true_value

    assert simulate_ctr_of_arm_a("random") == simulate_ctr_of_arm_a("plugin:mutating")


def test_plugin_os_error_is_not_reported_as_a_log_write_error(tmp_path):
    class MissingFileRanker(MutatingRanker):
        def fit(self, catalog, log):
            (tmp_path / "weights").read_bytes()

    with pytest.raises(FileNotFoundError, match="weights"):
        cygnet.run(
            RANKER_PLUGIN_SCENARIO,
            plugins={"custom": MissingFileRanker},
            log=tmp_path / "log.csv",
            out=tmp_path,
            workers=1,
        )


@pytest.mark.parametrize("worker_count", [1, 2])
@pytest.mark.parametrize("has_lock_before_fit", [False, True])
def test_unpicklable_plugin_is_rejected(has_lock_before_fit, worker_count, tmp_path):
    class LockingRanker(CustomRanker):
        def fit(self, catalog, log):
            self.lock = threading.Lock()

    plugin = LockingRanker()
    plugin.lock = threading.Lock() if has_lock_before_fit else None
    with pytest.raises(cygnet.InputError, match="plugin:custom: cannot be pickled"):
        cygnet.run(
            RANKER_PLUGIN_SCENARIO, plugins={"custom": plugin}, out=tmp_path, workers=worker_count
        )


class CheapestItemsRetriever(CustomRetriever):
    """Retrieves each scene's cheapest items, and applies `transform_result` to them."""

    def __init__(self, transform_result=lambda items: items):
        self.transform_result = transform_result
        self.items_by_scene = {}

    def fit(self, catalog, log):
        self.price = catalog.attributes[:, 0]

    def open_scene(self, scene, items):
        self.items_by_scene[scene] = items[np.argsort(self.price[items])]

    def retrieve(self, query, count):
        rows = [self.items_by_scene[scene][:count] for scene in query.scene]
        return self.transform_result(np.array(rows))


@pytest.mark.parametrize(
    "corrupt_result",
    [
        pytest.param(lambda items: items[:, 1:], id="too few"),
        pytest.param(lambda items: items[:, [0] * 60], id="duplicates"),
        pytest.param(lambda items: items + 1, id="outside the pool"),
        pytest.param(np.float32, id="floats"),
    ],
)
def test_invalid_retriever_result_is_rejected(corrupt_result, tmp_path):
    scenario = {**SMALL_SCENARIO, "arms": {"a": {"cloud": "random", "retriever": "plugin:cheap"}}}
    plugins = {"cheap": CheapestItemsRetriever(corrupt_result)}
    with pytest.raises(cygnet.InputError, match="A retriever must return"):
        cygnet.run(scenario, plugins=plugins, out=tmp_path, workers=1)


def test_arm_with_a_custom_retriever_does_not_use_shared_candidates(small_run, tmp_path):
    arms = {"a": {}, "b": {}, "custom": {"retriever": "plugin:cheap"}}
    plugins = {"cheap": CheapestItemsRetriever}
    run = cygnet.replay(small_run, {"arms": arms}, plugins=plugins, out=tmp_path, workers=1)
    prices = World.build(run.scenario).catalog.attributes[run.traces["item"], 0]
    mean_price_by_arm = pd.Series(prices).groupby(run.traces["arm"].to_numpy()).mean()
    assert mean_price_by_arm["custom"] < mean_price_by_arm["a"] - 1
