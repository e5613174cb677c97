"""`env`, the simulation as a Gymnasium environment."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import RecordEpisodeStatistics

import cygnet

DEVICE, REFRESH = 1, 2


class Trajectory(NamedTuple):
    """Arrays whose first two axes are the step and the slot."""

    observations: np.ndarray
    clicks: np.ndarray
    is_decided: np.ndarray
    is_refreshed: np.ndarray


@pytest.fixture
def make_env(small_run):
    return partial(cygnet.env, small_run.scenario, workers=1)


def collect_trajectory(env, action, step_count, seed=0):
    """Reset `env`, and take the same action in every slot at every step."""
    env.reset(seed=seed)
    steps = []
    for _ in range(step_count):
        observations, clicks, _, _, info = env.step(np.full(env.num_envs, action))
        steps.append((observations, clicks, info["decided"], info["refreshed"]))
    return Trajectory(*map(np.array, zip(*steps, strict=True)))


def test_env_conforms_to_the_gymnasium_api(make_env):
    check_env(make_env(num_envs=1).single(), skip_render_check=True)
    env = RecordEpisodeStatistics(make_env(num_envs=16))
    trajectory = collect_trajectory(env, DEVICE, 30)
    assert all(batch in env.observation_space for batch in trajectory.observations)
    assert np.mean(env.length_queue) > 2


def test_seed_determines_the_observations(make_env):
    env = make_env(num_envs=64)
    original, same_seed, other_seed = (
        collect_trajectory(env, REFRESH, 9, seed).observations for seed in (1, 1, 2)
    )
    assert np.array_equal(original, same_seed)
    assert not np.array_equal(original, other_seed)


def test_rate_limit_holds_after_every_step(make_env):
    trajectory = collect_trajectory(make_env(num_envs=256, epsilon="20%"), REFRESH, 60)
    refresh_counts = trajectory.is_refreshed.sum(axis=1).cumsum()
    decision_counts = trajectory.is_decided.sum(axis=1).cumsum()
    assert np.all(refresh_counts <= 0.2 * decision_counts)
    assert refresh_counts[-1] > 0.18 * decision_counts[-1]


def test_agent_runs_as_an_arm_whose_clicks_match_the_rewards(make_env, small_run, tmp_path):
    env = make_env(num_envs=1_024)
    trajectory = collect_trajectory(env, DEVICE, 60)
    policy = env.policy(lambda observations: np.full(len(observations), DEVICE))
    arms = {"device": {"policy": "device"}, "agent": {"policy": "plugin:agent"}}
    run = cygnet.replay(
        small_run,
        {"arms": arms, "users.count": 5_000},
        plugins={"agent": policy},
        out=tmp_path,
        workers=1,
        log=tmp_path / "log.parquet",
    )
    assert run.report.arms["agent"].true_lift.value == 0

    page_size = 6
    log = pd.read_parquet(tmp_path / "log.parquet")
    later_pages = log[log.groupby(["user", "session"]).cumcount() >= page_size]
    mean_reward = trajectory.clicks.sum() / trajectory.is_decided.sum()
    assert mean_reward == pytest.approx(page_size * later_pages["click"].mean(), rel=0.08)


def test_unknown_arm_is_rejected(make_env):
    with pytest.raises(cygnet.InputError, match="Did you mean 'meta'") as exception_info:
        make_env(arm="mta")
    assert exception_info.value.parameter == "arm"


def test_action_outside_the_action_space_is_rejected(make_env):
    env = make_env(num_envs=2)
    env.reset()
    with pytest.raises(cygnet.InputError, match="2 integers, each 0, 1 or 2") as exception_info:
        env.step([3, 0])
    assert exception_info.value.parameter == "actions"
