"""Gymnasium's vector and single-environment interfaces to a `SessionPool`."""

from collections.abc import Callable
from typing import Any, override

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from controller.features import (
    CLICK_HISTORY_LENGTH,
    CLICK_SIGNALS,
    STATE_SIGNALS,
    ControllerEncoder,
)
from cygnet.envs.session_pool import SessionPool, convert_actions_to_choice, encode_observations
from scenarios.errors import InputError
from scenarios.messages import Parameter
from sim.arrays import Bools, Floats, Ints
from sim.protocols import Choice, Mechanism, Moment, Policy

Agent = Callable[[Floats], Ints]
"""A function from a batch of observations to their actions."""

_MAX_SIGNAL_MAGNITUDE = 1_000.0


class RefreshEnv(VectorEnv[Floats, Ints, np.ndarray]):
    """A vector environment in which each slot holds one session that awaits a decision.

    Action 0 keeps the cloud's order, 1 re-ranks on the device, and 2 requests a re-fresh. The
    reward is the number of clicks on the page that follows. On the step after a session ends, the
    action of its slot is ignored and a new session starts there.

    Attributes:
        num_envs: The number of slots.
        signals: The names of an observation's columns.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    signals = (
        *(
            f"click {index + 1}: {signal}"
            for index in range(CLICK_HISTORY_LENGTH)
            for signal in CLICK_SIGNALS
        ),
        *STATE_SIGNALS,
    )

    def __init__(self, session_pool: SessionPool) -> None:
        self._session_pool = session_pool
        self.num_envs = session_pool.slot_count
        self.single_observation_space = gymnasium.spaces.Box(
            -_MAX_SIGNAL_MAGNITUDE, _MAX_SIGNAL_MAGNITUDE, (len(self.signals),)
        )
        self.single_action_space = gymnasium.spaces.Discrete(len(Mechanism))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._is_terminated: Bools | None = None

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start a new session in every slot.

        Args:
            seed: Selects the users. The same seed gives the same sessions.
            options: Ignored.

        Returns:
            The observations, with shape [num_envs, len(signals)], and an empty `info`.

        Raises:
            InputError: The scenario has no sessions that reach a second page.
        """
        super().reset(seed=seed)
        self._session_pool.reset(int(self.np_random.integers(2**62)))
        self._is_terminated = np.zeros(self.num_envs, bool)
        observations = self._allocate_observations()
        self._session_pool.fill_slots(np.arange(self.num_envs), observations)
        return observations, {}

    @override
    def step(self, actions: Ints) -> tuple[Floats, Floats, Bools, Bools, dict[str, Any]]:
        """Apply one action in every slot, and simulate the next page.

        Args:
            actions: 0, 1 or 2 for each slot.

        Returns:
            The observations, the rewards, `terminated`, `truncated` (always false) and `info`.
            `info["decided"]` is false for a slot whose action was ignored because it was being
            refilled. `info["refreshed"]` is true where the rate limiter allowed a re-fresh.

        Raises:
            InputError: `actions` is not in the action space.
            gymnasium.error.ResetNeeded: `reset` has not been called.
        """
        actions = np.asarray(actions)
        if self._is_terminated is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if not self.action_space.contains(actions):
            raise InputError(
                t"expected {self.num_envs} integers, each 0, 1 or 2, got "
                t"{np.array2string(actions, threshold=10)} with shape {actions.shape}.",
                parameter="actions",
            )
        observations = self._allocate_observations()
        is_empty = self._is_terminated
        clicks, self._is_terminated, is_refreshed = self._session_pool.step(
            actions.astype(int), observations
        )
        self._session_pool.fill_slots(np.flatnonzero(is_empty), observations)
        # In Gymnasium's vector `info`, "_key" marks the slots that have a value for "key".
        has_value = np.ones(self.num_envs, bool)
        info = {
            "decided": ~is_empty,
            "refreshed": is_refreshed,
            "_decided": has_value,
            "_refreshed": has_value,
        }
        is_truncated = np.zeros(self.num_envs, bool)
        return observations, clicks, self._is_terminated.copy(), is_truncated, info

    def policy(self, agent: Agent) -> Policy:
        """Wrap an agent as a plug-in policy, so that an arm of a run can use it.

        Args:
            agent: A function from a batch of observations to their actions.

        Returns:
            A value for the `plugins` argument of `run`.
        """
        return _AgentPolicy(self._session_pool.encoder, agent)

    def single(self) -> gymnasium.Env[Floats, int]:
        """Return a non-vector environment, for libraries that do not support vector ones.

        Raises:
            InputError: `num_envs` is not 1.
        """
        if self.num_envs != 1:
            raise InputError(
                t"single() needs an environment with {Parameter('num_envs', 1)}, "
                t"got {self.num_envs}."
            )
        return _SingleSessionEnv(self)

    def _allocate_observations(self) -> Floats:
        return np.zeros((self.num_envs, len(self.signals)), np.float32)


class _AgentPolicy(Policy):
    """Calls an agent with the same observations that the environment gives it."""

    def __init__(self, encoder: ControllerEncoder, agent: Agent) -> None:
        self._encoder = encoder
        self._agent = agent

    def decide(self, moment: Moment) -> Choice:
        actions = self._agent(encode_observations(self._encoder, moment))
        return convert_actions_to_choice(np.asarray(actions))


class _SingleSessionEnv(gymnasium.Env[Floats, int]):
    """Adapts a `RefreshEnv` with one slot to the non-vector interface."""

    def __init__(self, vector_env: RefreshEnv) -> None:
        self._vector_env = vector_env
        self._is_terminated = False
        self.observation_space = vector_env.single_observation_space
        self.action_space = vector_env.single_action_space

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        should_continue = self._is_terminated and seed is None
        self._is_terminated = False
        if should_continue:
            # A step refills the slot, and keeps the state of the rate limiter and the fleet.
            observations, *_ = self._vector_env.step(np.zeros(1, int))
        else:
            observations, _ = self._vector_env.reset(seed=seed)
        return observations[0], {}

    @override
    def step(self, action: int) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        observations, clicks, is_terminated, _, vector_info = self._vector_env.step(
            np.array([action])
        )
        self._is_terminated = bool(is_terminated[0])
        info = {"refreshed": bool(vector_info["refreshed"][0])}
        return observations[0], float(clicks[0]), self._is_terminated, False, info
