"""Runs that the tests of several commands share."""

import pytest

import cygnet


@pytest.fixture(scope="package")
def paced_run(small_run, tmp_path_factory):
    """Return a replay of `small_run` with the policies `meta`, `paced` and `device`."""
    arms = {
        "meta": {"policy": "meta", "label": "device"},
        "paced": {"policy": "paced"},
        "phone": {"policy": "device"},
    }
    return cygnet.replay(small_run, {"arms": arms}, out=tmp_path_factory.mktemp("runs"), workers=1)
