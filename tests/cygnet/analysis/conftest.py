"""A simulated run of three heuristic rankers, which need no training."""

import pytest

import cygnet


@pytest.fixture(scope="session")
def heuristic_scenario():
    """Return the settings of `heuristic_run`. The control is the arm `random`."""
    return {
        "replicates": 1,
        "days": 3,
        "users": {"count": 2400},
        "engine": {"window_minutes": 480},
        "arms": {name: {"cloud": name} for name in ("random", "default", "oracle")},
    }


@pytest.fixture(scope="session")
def heuristic_run(heuristic_scenario, tmp_path_factory):
    """Return a run of `heuristic_scenario` that is read back from its directory."""
    run = cygnet.run(heuristic_scenario, out=tmp_path_factory.mktemp("runs"), workers=1)
    return cygnet.open_run(run.path)
