"""Fixtures that all tests share: a model cache, small worlds and a small stored run."""

import os

import numpy as np
import pytest

import cygnet
from cloud.serving.fleet import IdleFleet
from controller.policies import ConstantPolicy
from cygnet.execution.process import configure_gc
from scenarios.loader import load_scenario
from sim.clock import Period
from sim.engine import ALL_USERS, ArmGroup, simulate_period
from sim.popularity_ranker import PopularityRanker
from sim.protocols import Mechanism, ServingStack
from sim.retrieval import create_retriever
from sim.world import World

configure_gc()
PERFECT_NETWORK = {"all": {"share": 1, "latency_ms": 0, "mbps": 1e12}}
SMALL_TRAINING = {
    "warmup_days": 5,
    "warmup_users": 600,
    "randomized_days": 1,
    "randomized_users": 3000,
}


@pytest.fixture(scope="session", autouse=True)
def model_cache(tmp_path_factory):
    """Share one model cache among all pytest workers, so that each model is trained once.

    Rollouts are not cached, so that a test which compares two runs simulates both.
    """
    base_directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base_directory = base_directory.parent
    cache_directory = base_directory / "models"
    cache_directory.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CYGNET_CACHE", str(cache_directory))
        patch.setenv("CYGNET_CACHE_ROLLOUTS", "0")
        yield cache_directory


@pytest.fixture(scope="session")
def make_world():
    """Return a function that builds a small world, with `changes` by dotted key.

    With `instant`, the network and the fleet have zero latency.
    """

    def build_world(changes=None, instant=False):
        scenario = {"days": 2, "users": {"count": 400}, "arms": {"a": {"cloud": "default"}}}
        if instant:
            scenario["network"] = {"classes": PERFECT_NETWORK}
            scenario["fleet"] = {"batch_ms": 0, "row_ms": 0}
        return World.build(load_scenario(scenario, changes))

    return build_world


@pytest.fixture(scope="session")
def simulate_arm():
    """Return a function that simulates the test period for one arm, and logs all its users.

    The defaults are the popularity ranker, the `cloud` policy and an idle fleet.
    """

    def simulate_experiment(
        world, ranker=None, policy=None, reranker=None, users=None, fleet=None, retriever=None
    ):
        scenario = world.scenario
        serving_stack = ServingStack(
            retriever or create_retriever(world),
            ranker or PopularityRanker(world.catalog),
            policy or ConstantPolicy(Mechanism.CLOUD),
            reranker,
        )
        user_ids = np.arange(scenario.users.count) if users is None else users
        groups = {"a": ArmGroup(user_ids, serving_stack, fleet or IdleFleet(scenario))}
        return simulate_period(world, Period.create_experiment(scenario), groups, ALL_USERS)["a"]

    return simulate_experiment


@pytest.fixture(scope="session")
def small_scenario():
    """Return the `quick` scenario with fewer users, less training and one replicate."""
    return load_scenario("quick", {"users.count": 800, "training": SMALL_TRAINING}, replicates=1)


@pytest.fixture(scope="session")
def small_run(small_scenario, tmp_path_factory, model_cache):
    """Return a stored run of `small_scenario`."""
    return cygnet.run(small_scenario, out=tmp_path_factory.mktemp("runs"), workers=2)
