"""Fixtures for the cloud tests: a small world, and its log under a random ranker."""

import pytest

from cloud.heuristics import RandomRanker


@pytest.fixture(scope="package")
def world(make_world):
    return make_world({"users.count": 3000, "days": 3, "engine.window_minutes": 360})


@pytest.fixture(scope="package")
def log(world, simulate_arm):
    return simulate_arm(world, RandomRanker(0)).log
