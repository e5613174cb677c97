"""The rate limiter at the cloud's gateway, which enforces the budget ε with a token bucket."""

from collections import deque

import numpy as np

from controller.random_streams import derive_decision_rng
from sim.clock import HOUR_S
from sim.protocols import Choice, Mechanism, Moment, Policy
from sim.randomness import KeyedRng

TOKEN_TTL_S = HOUR_S


class TokenBucket:
    """A bucket that gains `epsilon` tokens for each decision. A re-fresh costs one token.

    Tokens expire after `TOKEN_TTL_S`, so tokens from off-peak hours cannot be spent at the peak.
    """

    def __init__(self, epsilon: float) -> None:
        self.epsilon = epsilon
        # Integer arithmetic ensures that rounding never takes the total above ε × decisions.
        self._numerator, self._denominator = epsilon.as_integer_ratio()
        self._remainder = 0
        self._available_count = 0
        # This includes consumed tokens until they expire. The available tokens are the newest.
        self._expiry_times_s: deque[float] = deque()

    @property
    def fill_ratio(self) -> float:
        """The share of the unexpired tokens that have not been consumed."""
        return self._available_count / max(len(self._expiry_times_s), 1)

    def add_tokens(self, decision_count: int, now_s: float) -> None:
        """Add the tokens for a number of decisions, and discard those expired at `now_s`."""
        scaled_tokens = self._remainder + decision_count * self._numerator
        token_count, self._remainder = divmod(scaled_tokens, self._denominator)
        self._expiry_times_s.extend([now_s + TOKEN_TTL_S] * token_count)
        while self._expiry_times_s and self._expiry_times_s[0] <= now_s:
            self._expiry_times_s.popleft()
        self._available_count = min(self._available_count + token_count, len(self._expiry_times_s))

    def consume_tokens(self, requested_count: int) -> int:
        """Consume up to the requested number of tokens, oldest first, and return how many."""
        granted_count = min(requested_count, self._available_count)
        self._available_count -= granted_count
        return granted_count


class RateLimitedPolicy(Policy):
    """A wrapper that holds `policy` to `refreshes ≤ ε × decisions` after every step.

    If a batch requests more re-freshes than there are tokens, a random subset is denied and uses
    its fallback action.
    """

    def __init__(self, policy: Policy, bucket: TokenBucket, seed: int) -> None:
        self._policy = policy
        self._bucket = bucket
        self._rng = KeyedRng.from_seed(seed, "guard")

    def decide(self, decision_context: Moment) -> Choice:
        self._bucket.add_tokens(len(decision_context), decision_context.now_s)
        choice = self._policy.decide(decision_context)
        refresh_indices = np.flatnonzero(choice.first == Mechanism.REFRESH)
        granted_count = self._bucket.consume_tokens(refresh_indices.size)
        if granted_count == refresh_indices.size:
            return choice
        rng = derive_decision_rng(self._rng, decision_context.phone)
        random_order = np.argsort(rng.state[refresh_indices])
        denied_indices = refresh_indices[random_order[granted_count:]]
        action = choice.first.copy()
        action[denied_indices] = choice.second[denied_indices]
        return Choice(action, choice.second)
