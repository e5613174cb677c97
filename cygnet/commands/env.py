"""`env`: create a Gymnasium environment. It needs the extra `gym`."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Unpack

from cygnet.execution.workers import ExecutionOptions, Workers
from cygnet.pipeline.rollout import TrainedArtifacts
from scenarios.arms import DEFAULT_EPSILON
from scenarios.errors import InputError, format_suggestion
from scenarios.loader import Overrides, ScenarioSource, load_scenario
from scenarios.schema import Scenario

if TYPE_CHECKING:
    from cygnet.envs.refresh_env import RefreshEnv

_MAX_ENV_COUNT = 100_000


def env(
    scenario: ScenarioSource,
    changes: Overrides | None = None,
    *,
    num_envs: int = 4_096,
    arm: str | None = None,
    epsilon: float | str | None = None,
    seed: int | None = None,
    **options: Unpack[ExecutionOptions],
) -> "RefreshEnv":  # noqa: UP037 (so that the signature can be read without Gymnasium)
    """Create a Gymnasium vector environment. An episode is a session, and a step is a decision.

    Args:
        scenario: A bundled name, the path of a YAML file, or the same settings as a mapping.
        changes: New values by dotted key, as in `run`.
        num_envs: The number of sessions that are simulated at once, from 1 to 100,000.
        arm: The arm whose models serve the sessions. By default the last arm with a re-fresh
            budget, or else the last arm.
        epsilon: The re-fresh budget that the rate limiter enforces. By default that arm's, or
            else 0.1.
        seed: Replaces the scenario's seed.
        options: The execution options for training the models, as in `run`.

    Returns:
        The environment. Call its `reset` before its first `step`.

    Raises:
        InputError: Gymnasium is not installed, or the scenario or an argument is invalid.
        WorkerKilledError: A worker process died.
        OutOfMemoryError: An allocation failed.
    """
    if not find_spec("gymnasium"):
        raise InputError("cygnet.env needs Gymnasium: pip install 'cygnet[gym]'.")
    from cygnet.envs.refresh_env import RefreshEnv
    from cygnet.envs.session_pool import SessionPool

    resolved = load_scenario(scenario, changes, seed, replicates=1)
    if not 1 <= num_envs <= _MAX_ENV_COUNT:
        raise InputError(
            t"expected a number from 1 to {_MAX_ENV_COUNT:,}, got {num_envs}.", parameter="num_envs"
        )
    agent_scenario = _create_agent_scenario(resolved, arm, epsilon)
    artifacts = TrainedArtifacts.get_or_create(agent_scenario, Workers.start(**options))
    return RefreshEnv(SessionPool(agent_scenario, artifacts, num_envs))


def _create_agent_scenario(
    scenario: Scenario, arm_name: str | None, epsilon: float | str | None
) -> Scenario:
    """Return `scenario` with a single arm, which has the models of `arm_name` and no updates."""
    if arm_name is not None and arm_name not in scenario.arms:
        suggestion = format_suggestion(arm_name, scenario.arms)
        raise InputError(t"the scenario has no arm {arm_name!r}. {suggestion}", parameter="arm")
    arm = scenario.arm_to_tune if arm_name is None else scenario.arms[arm_name]
    if epsilon is None:
        epsilon = DEFAULT_EPSILON if arm.epsilon is None else arm.epsilon
    settings = arm.with_policy("refresh").model_dump(mode="json")
    settings |= {"epsilon": epsilon, "frozen": True}
    return load_scenario(scenario, {"arms": {"agent": settings}})
