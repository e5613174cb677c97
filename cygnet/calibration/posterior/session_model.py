"""The parameters that act within a session: intent, fatigue, position bias and leaving.

A session's intent is a hidden Markov chain over categories, with one step for each page.
"""

import math
from typing import NamedTuple

import numpy as np

from cygnet.calibration.posterior.training_log import ImpressionArrays
from scenarios.world import BehaviourSettings
from sim.arrays import Bools, Floats, Ints, compile_kernel
from sim.randomness import fold_in, to_uniform

_SAMPLE_ROW_COUNT = 300_000
_DEFAULTS = BehaviourSettings()
# The parameter vector has these four, and then an intercept for the sampled sessions. It holds the
# square of `intent`, because the likelihood is about linear in that square when intent is weak.
_PARAMETER_NAMES = ("intent", "intent_shift", "fatigue", "position_decay")
_PRIOR_MEAN = np.array([_DEFAULTS.intent**2, _DEFAULTS.intent_shift, _DEFAULTS.fatigue, 0, 0])
_PRIOR_STD = np.array([6, 0.1, 0.3, 0.3, 1])
_LOWER_BOUNDS = np.array([0, 0, 0, 0, -9])
_UPPER_BOUNDS = np.array([64, 0.9, 3, 0.9, 9])
_MAX_STEP = np.array([3, 0.05, 0.1, 0.1, 0.5])
_FINITE_DIFFERENCE_STEP = 1e-3
_MAX_REPEAT_COUNT = 60


class SessionSequences(NamedTuple):
    """Parallel arrays over the impressions of complete sessions."""

    session_position: Ints
    scene_indices: Ints
    category_indices: Ints
    page_position: Ints
    category_repeat_count: Ints  # impressions of the same category on the session's earlier pages
    is_clicked: Bools

    @classmethod
    def from_impressions(
        cls, rows: ImpressionArrays, category_by_item: Ints, page_size: int
    ) -> SessionSequences:
        """Add each row's category, and how often its session has already shown that category."""
        category_indices = category_by_item.astype(np.int8)[rows.item_indices]
        session_position = rows.session_position
        return cls(
            session_position,
            rows.scene_indices,
            category_indices,
            rows.page_position,
            _count_category_repeats(session_position, category_indices, page_size),
            rows.is_clicked,
        )


class SessionEffects(NamedTuple):
    """The output of the session model for each row."""

    log_odds_offset: Floats  # from fatigue and from the sampled intent
    click_probability: Floats  # given the session's earlier pages

    @classmethod
    def allocate(cls, row_count: int) -> SessionEffects:
        return cls(*np.zeros((2, row_count), np.float32))


class SessionParameterSampler:
    """Samples the session parameters from a subset of sessions, with their intents integrated out.

    Attributes:
        assumed_parameter_names: The parameters that the log does not identify.
    """

    def __init__(
        self,
        sequences: SessionSequences,
        is_training: Bools,
        category_shares: Floats,
        page_size: int,
        rng: np.random.Generator,
    ) -> None:
        """`category_shares` has the shape [scenes, categories], and is the prior of the intent."""
        self._sequences = sequences
        self._category_shares = category_shares
        self._page_size = page_size
        self._rng = rng

        session_indices = np.cumsum(sequences.session_position == 0) - 1
        session_sizes = np.bincount(session_indices)
        is_eligible = (np.bincount(session_indices, ~is_training) == 0) & (session_sizes > 1)
        eligible_row_count = session_sizes[is_eligible].sum()
        is_sampled = is_eligible & (
            rng.random(len(session_sizes)) * eligible_row_count < _SAMPLE_ROW_COUNT
        )
        self._subset_rows = np.flatnonzero(is_sampled[session_indices])
        self._subset = SessionSequences._make(column[self._subset_rows] for column in sequences)

        self._parameters = np.array([1, _DEFAULTS.intent_shift, 0, 0, 0])
        self._is_free = np.array([True, True, True, sequences.page_position.any(), True])
        self.assumed_parameter_names = list(_PARAMETER_NAMES)
        self._effects = SessionEffects.allocate(len(is_training))

    @property
    def parameter_values(self) -> dict[str, float]:
        """The current `behaviour` settings."""
        values = [self._parameters[0] ** 0.5, *self._parameters[1:-1]]
        return dict(zip(_PARAMETER_NAMES, values, strict=True))

    @property
    def examination_probabilities(self) -> Floats:
        """The probability that a user examines each position of a page."""
        position_decay = self._parameters[3]
        return np.asarray((1 - position_decay) ** np.arange(self._page_size))

    def sample_conditional(self, log_odds: Floats) -> None:
        """Take a Newton step, plus Gaussian noise that has the posterior's covariance."""
        scores = self._compute_session_scores(log_odds[self._subset_rows])
        precision = scores @ scores.T + np.diag(_PRIOR_STD**-2.0)
        gradient = scores.sum(axis=1) - (self._parameters - _PRIOR_MEAN) / _PRIOR_STD**2
        # A parameter counts as identified if the data at least halve its prior variance.
        is_identified = np.linalg.inv(precision).diagonal() < _PRIOR_STD**2 / 2
        self.assumed_parameter_names = [
            name
            for index, name in enumerate(_PARAMETER_NAMES)
            if not (is_identified[index] and self._is_free[index])
        ]

        gradient += np.linalg.cholesky(precision) @ self._rng.normal(size=len(gradient))
        is_active = self._is_free & ((self._parameters > _LOWER_BOUNDS) | (gradient > 0))
        step = np.zeros(len(gradient))
        step[is_active] = np.linalg.solve(
            precision[np.ix_(is_active, is_active)], gradient[is_active]
        )
        step /= max(np.abs(step / _MAX_STEP).max(), 1)
        self._parameters = (self._parameters + step).clip(_LOWER_BOUNDS, _UPPER_BOUNDS)

    def sample_session_effects(self, log_odds: Floats) -> SessionEffects:
        """Sample the intent on every page. The next call overwrites the returned arrays."""
        _run_forward_backward(
            self._sequences,
            log_odds,
            self._category_shares,
            self._page_size,
            np.append(self._parameters[:-1], 0),
            int(self._rng.integers(2**62)),
            self._effects,
        )
        return self._effects

    def _compute_session_scores(self, log_odds: Floats) -> Floats:
        """Return [parameters, sessions] gradients of the log-likelihood, by finite differences."""
        no_output = SessionEffects.allocate(0)

        def compute_log_likelihoods(parameters: Floats) -> Floats:
            return _run_forward_backward(
                self._subset,
                log_odds,
                self._category_shares,
                self._page_size,
                parameters,
                0,
                no_output,
            )

        baseline = compute_log_likelihoods(self._parameters)
        perturbations = _FINITE_DIFFERENCE_STEP * np.eye(len(self._parameters))
        perturbed = [compute_log_likelihoods(self._parameters + delta) for delta in perturbations]
        return np.asarray((np.array(perturbed) - baseline) / _FINITE_DIFFERENCE_STEP)


class ExitCounts(NamedTuple):
    """The numbers of pages after which the user left and stayed."""

    leave_count: float
    stay_count: float


def count_session_exits(
    rows: ImpressionArrays, page_size: int, max_session_length: int
) -> dict[str, ExitCounts]:
    """Return the counts for `leave_after_click` and for `leave_after_no_click`.

    A short last page counts as a fraction of a page. A page that reaches `max_session_length` is
    censored, because its session ends whether or not the user leaves.
    """
    session_position = rows.session_position
    page_starts = np.flatnonzero(session_position % page_size == 0)
    page_lengths = np.diff(page_starts, append=len(rows))
    is_last_page = np.append(rows.is_session_start[page_starts[1:]], True)
    has_click = np.maximum.reduceat(rows.is_clicked, page_starts)
    is_uncensored = session_position[page_starts] + page_size < max_session_length

    def count_exits(page_mask: Bools) -> ExitCounts:
        leave_count = float(is_last_page[page_mask].sum())
        page_count = page_lengths[page_mask].sum() / page_size
        return ExitCounts(leave_count, max(page_count - leave_count, 0))

    return {
        "leave_after_click": count_exits(is_uncensored & has_click),
        "leave_after_no_click": count_exits(is_uncensored & ~has_click),
    }


@compile_kernel
def _count_category_repeats(session_position: Ints, categories: Ints, page_size: int) -> Ints:
    """Return, for each row, the impressions of its category on its session's earlier pages."""
    repeat_counts = np.empty(len(session_position), np.int8)
    count_by_category = np.zeros(128, np.int64)  # Category indices are int8.
    for row in range(len(session_position)):
        if session_position[row] == 0:
            count_by_category[:] = 0
        elif session_position[row] % page_size == 0:
            for earlier_row in range(row - page_size, row):
                count_by_category[categories[earlier_row]] += 1
        repeat_counts[row] = min(count_by_category[categories[row]], _MAX_REPEAT_COUNT)
    return repeat_counts


@compile_kernel
def _run_forward_backward(
    sequences: SessionSequences,
    log_odds: Floats,
    category_shares: Floats,
    page_size: int,
    parameters: Floats,
    seed: int,
    output: SessionEffects,
) -> Floats:
    """Return each session's log-likelihood, by the forward algorithm.

    Unless the arrays of `output` are empty, also sample each page's intent backwards and fill them.
    Both passes are in one kernel, to avoid a call for each session in the innermost loop of a fit.
    """
    session_position, scenes, categories, page_position, repeat_counts, is_clicked = sequences
    offsets, click_probabilities = output
    intent = parameters[0] ** 0.5
    shift = parameters[1]
    fatigue = parameters[2]
    examination_probabilities = (1 - parameters[3]) ** np.arange(page_size)
    intercept = parameters[4]
    inverse_intent_odds = math.exp(-intent)

    session_starts = np.append(np.flatnonzero(session_position == 0), len(session_position))
    category_count = category_shares.shape[1]
    max_page_count = np.append(np.diff(session_starts), 0).max() // page_size + 2
    filtered = np.empty((max_page_count, category_count))  # P(intent | pages up to this one)
    predicted = np.empty(category_count)  # P(intent | earlier pages)
    weights = np.empty(category_count)  # the current row of `filtered`, before normalization
    log_likelihoods = np.zeros(len(session_starts) - 1)
    for session in range(len(log_likelihoods)):
        start, stop = session_starts[session], session_starts[session + 1]
        prior = category_shares[scenes[start]]
        page_count = (stop - start - 1) // page_size + 1

        # Forward filtering. `page_likelihood` is that of an intent that matches no row, and
        # `weights` are relative to it.
        carry_over = 1 - shift
        for category in range(category_count):
            weights[category] = prior[category]
        for page in range(page_count):
            page_likelihood = weight_sum = 1.0
            for category in range(category_count):
                predicted[category] = carry_over * weights[category] + shift * prior[category]
                weights[category] = predicted[category]
            page_start = start + page * page_size
            for row in range(page_start, min(page_start + page_size, stop)):
                category = categories[row]
                examination = examination_probabilities[page_position[row]]
                logit = log_odds[row] + intercept - intent * prior[category]
                logit -= fatigue * repeat_counts[row]
                inverse_odds = math.exp(-min(max(logit, -15), 15))
                # The probabilities if the intent does not match, and matches, the row's category.
                p_mismatch = examination / (1 + inverse_odds)
                p_match = examination / (1 + inverse_odds * inverse_intent_odds)
                if click_probabilities.size:
                    click_probabilities[row] = p_mismatch + predicted[category] * (
                        p_match - p_mismatch
                    )
                if not is_clicked[row]:
                    p_mismatch, p_match = 1 - p_mismatch, 1 - p_match
                page_likelihood *= p_mismatch
                weight_change = weights[category] * (p_match / p_mismatch - 1)
                weights[category] += weight_change
                weight_sum += weight_change
            if offsets.size:
                for category in range(category_count):
                    filtered[page, category] = weights[category] / weight_sum
            carry_over = (1 - shift) / weight_sum
            log_likelihoods[session] += math.log(page_likelihood * weight_sum)
        if not offsets.size:
            continue

        # Backward sampling. `state` is the intent's category, or -1 before the first sample.
        state = -1
        for page in range(page_count - 1, -1, -1):
            page_start = start + page * page_size
            rng_state = fold_in(np.uint64(seed), page_start)
            p_stay = (1 - shift) * filtered[page, state] if state >= 0 else 0.0
            if state < 0 or to_uniform(rng_state) * (p_stay + shift * prior[state]) > p_stay:
                state = 0
                remainder = to_uniform(fold_in(rng_state, 0)) - filtered[page, 0]
                while remainder > 0 and state + 1 < category_count:
                    state += 1
                    remainder -= filtered[page, state]
            for row in range(page_start, min(page_start + page_size, stop)):
                centred_match = (categories[row] == state) - prior[categories[row]]
                offsets[row] = intent * centred_match - fatigue * repeat_counts[row]
    return log_likelihoods
