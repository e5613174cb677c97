"""Run the Gibbs samplers on a log, and collect their samples into a fitted world."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from cygnet.analysis.reports.calibration import ParameterEstimate
from cygnet.calibration.posterior.entity_features import EntityFeatures
from cygnet.calibration.posterior.item_pools import estimate_item_pools
from cygnet.calibration.posterior.samplers import ClickGibbsSampler, OrderGibbsSampler
from cygnet.calibration.posterior.session_model import ExitCounts, count_session_exits
from cygnet.calibration.posterior.training_log import ImpressionArrays, TrainingLog
from cygnet.ingestion.feature_encoding import parse_numeric_levels
from cygnet.stats.estimates import Estimate
from cygnet.stats.missing_reasons import MissingReason
from cygnet.stats.prediction import compute_auc
from scenarios.errors import InputError
from scenarios.messages import Parameter
from scenarios.system import ServingSettings
from sim.arrays import Bools, Floats, Ints
from sim.fitted.storage import FittedWorldData, FittedWorldManifest, LatentEffects, ObservedFeatures

POSTERIOR_SAMPLE_COUNT = 10
MAX_SOURCE_USERS = 100_000
_ROW_SWEEP_BUDGET = 1e8  # the target for rows × sweeps, which sets the thinning interval
_THINNING_INTERVAL_BOUNDS = (3, 6)
_MIN_SUPPORT_IMPRESSIONS = 10
_MAX_AUC_ROW_COUNT = 1_000_000
_PROBABILITY_PARAMETERS = (
    "intent_shift",
    "position_decay",
    "leave_after_click",
    "leave_after_no_click",
)

type SweepCallback = Callable[[int, int], None]
"""Takes the number of completed sweeps, and the total."""


@dataclass(frozen=True)
class PosteriorFit:
    """A fitted world, with what the calibration report shows of it.

    Attributes:
        fitted_world: The data to write to a `.learned` directory.
        parameter_estimates: The posterior of each fitted `behaviour` setting.
        category_column: The item column that gave the categories, or None if they are inferred.
        held_out_auc: The click model's AUC on the rows that it was not fitted to.
    """

    fitted_world: FittedWorldData
    parameter_estimates: dict[str, ParameterEstimate]
    category_column: str | None
    held_out_auc: Estimate


class _TrainingSummary(NamedTuple):
    """What is computed from the training rows before sampling starts."""

    features: EntityFeatures
    source_user_indices: Ints  # the users that the world stores, by ascending session count
    observed: ObservedFeatures
    rank_correlation: float
    exit_counts: dict[str, ExitCounts]
    ctr: float


class _Chain(NamedTuple):
    """The output of the samplers after burn-in."""

    trace: pd.DataFrame  # the `behaviour` settings, with one row for each sweep
    sampled_settings: list[dict[str, float]]  # the same, for each posterior sample
    sampled_effects: dict[int, LatentEffects]
    held_out_scores: Floats  # each held-out row's click probability, summed over sweeps


def fit_posterior(
    log: TrainingLog, end_time_s: float, page_size: int, seed: int, on_sweep: SweepCallback
) -> PosteriorFit:
    """Fit a world to the rows before `end_time_s`, and evaluate it on the later rows.

    Raises:
        InputError: The training rows lack either a clicked or an unclicked impression.
    """
    rows = log.impressions
    rng = np.random.default_rng(seed)
    is_training = rows.time_s < end_time_s
    training_rows = rows if is_training.all() else rows[is_training]
    if not 0 < training_rows.is_clicked.sum() < len(training_rows):
        raise InputError(
            t"has too few rows with an item to fit user preferences, which needs both clicked and "
            t"unclicked rows. Use {Parameter('tastes', 'assumed')}."
        )
    summary = _summarize_training_rows(log, training_rows, page_size, rng)
    features = summary.features
    order_sampler = OrderGibbsSampler(training_rows[training_rows.is_clicked], features, rng)
    del training_rows
    click_sampler = ClickGibbsSampler(rows, is_training, features, page_size, rng)

    held_out_rows = np.flatnonzero(~is_training)[:_MAX_AUC_ROW_COUNT]
    chain = _run_chain(
        click_sampler, order_sampler, summary, len(rows), held_out_rows, rng, on_sweep
    )
    estimates = _summarize_trace(chain.trace, click_sampler.session_sampler.assumed_parameter_names)
    if log.has_orders:
        order_rate = order_sampler.order_rate
        standard_error = (order_rate * (1 - order_rate) / summary.observed.clicks.sum()) ** 0.5
        estimates["order_rate"] = _build_estimate(order_rate, standard_error, upper_bound=1)
    return PosteriorFit(
        fitted_world=_build_fitted_world(log, summary, chain, estimates),
        parameter_estimates=estimates,
        category_column=features.category_column,
        held_out_auc=_estimate_auc(
            chain.held_out_scores, rows.is_clicked[held_out_rows], rows.user_indices[held_out_rows]
        ),
    )


def _summarize_training_rows(
    log: TrainingLog, rows: ImpressionArrays, page_size: int, rng: np.random.Generator
) -> _TrainingSummary:
    features = EntityFeatures.from_training_log(log, rows)
    session_counts = np.bincount(rows.user_indices[rows.is_session_start])
    user_indices = rng.permutation(np.flatnonzero(session_counts))[:MAX_SOURCE_USERS]
    user_indices = user_indices[np.argsort(session_counts[user_indices], kind="stable")]
    item_count = len(log.item_table)
    pools, rank_correlation = estimate_item_pools(
        rows, len(log.scene_names), item_count, log.impressions_per_visit, rng
    )
    observed = ObservedFeatures(
        category=features.category_indices,
        attributes=np.hstack([features.item_click_features, features.item_features]),
        shown=features.scene_item_impressions.sum(axis=0).astype(np.int32),
        clicks=np.bincount(rows.item_indices, rows.is_clicked, item_count).astype(np.int32),
        audience=features.category_loadings,
        profile=np.hstack(
            [features.user_features[user_indices], features.user_click_features[user_indices]]
        ),
        sessions=session_counts[user_indices],
        **pools._asdict(),
    )
    exit_counts = {}
    if log.has_sessions:
        exit_counts = count_session_exits(rows, page_size, ServingSettings().candidates)
    ctr = rows.is_clicked.mean()
    return _TrainingSummary(features, user_indices, observed, rank_correlation, exit_counts, ctr)


def _run_chain(
    click_sampler: ClickGibbsSampler,
    order_sampler: OrderGibbsSampler,
    summary: _TrainingSummary,
    row_count: int,
    held_out_rows: Ints,
    rng: np.random.Generator,
    on_sweep: SweepCallback,
) -> _Chain:
    """Run both samplers, and discard the first half of the sweeps as burn-in."""
    sweeps_per_sample = _ROW_SWEEP_BUDGET / row_count / 2 / POSTERIOR_SAMPLE_COUNT
    thinning_interval = int(np.clip(sweeps_per_sample, *_THINNING_INTERVAL_BOUNDS))
    burn_in_count = thinning_interval * POSTERIOR_SAMPLE_COUNT
    sweep_count = 2 * burn_in_count
    held_out_scores = np.zeros(len(held_out_rows))
    trace = []
    sampled_settings = []
    sampled_effects: dict[int, LatentEffects] = {}
    for sweep_index in range(sweep_count):
        on_sweep(sweep_index, sweep_count)
        click_probabilities = click_sampler.run_sweep()
        order_sampler.run_sweep()
        if sweep_index < burn_in_count:
            continue
        held_out_scores += click_probabilities[held_out_rows]
        # These are beta posteriors under the Jeffreys prior.
        leave_probabilities = {
            name: rng.beta(counts.leave_count + 0.5, counts.stay_count + 0.5)
            for name, counts in summary.exit_counts.items()
        }
        trace.append(click_sampler.parameter_values | leave_probabilities)
        if len(trace) % thinning_interval == 0:
            effects = click_sampler.build_posterior_sample(summary.source_user_indices)
            effects |= order_sampler.build_posterior_sample(summary.source_user_indices)
            sampled_effects[len(sampled_effects)] = LatentEffects(
                **{name: array.astype(np.float16) for name, array in effects.items()}
            )
            sampled_settings.append(trace[-1])
    on_sweep(sweep_count, sweep_count)
    return _Chain(pd.DataFrame(trace), sampled_settings, sampled_effects, held_out_scores)


def _summarize_trace(trace: pd.DataFrame, assumed_names: list[str]) -> dict[str, ParameterEstimate]:
    """Return each parameter's posterior mean, with an interval unless it is in `assumed_names`."""
    estimates = {}
    for name, samples in trace.items():
        upper_bound = 1 if name in _PROBABILITY_PARAMETERS else 10
        estimates[str(name)] = _build_estimate(samples.mean(), samples.std(), upper_bound)
    for name in assumed_names:
        estimates[name] = ParameterEstimate(value=estimates[name].value, assumed=True)
    return estimates


def _build_estimate(mean: float, standard_error: float, upper_bound: float) -> ParameterEstimate:
    """Return a normal interval, clipped to [0, `upper_bound`] and rounded to 4 decimals."""
    estimate = Estimate.from_standard_error(mean, standard_error)
    fields = estimate.model_dump(include={"value", "low", "high"})
    return ParameterEstimate(
        **{name: round(float(np.clip(value, 0, upper_bound)), 4) for name, value in fields.items()}
    )


def _build_fitted_world(
    log: TrainingLog,
    summary: _TrainingSummary,
    chain: _Chain,
    estimates: dict[str, ParameterEstimate],
) -> FittedWorldData:
    point_estimates = {name: estimate.value or 0.0 for name, estimate in estimates.items()}
    manifest = FittedWorldManifest(
        scenes=log.scene_names,
        categories=summary.features.category_names,
        steadiness=summary.rank_correlation,
        thin_below=max(_MIN_SUPPORT_IMPRESSIONS, round(1 / summary.ctr)),
        fitted={"order_rate": 0.0} | point_estimates,
        drawn=chain.sampled_settings,
    )
    return FittedWorldData(
        manifest=manifest,
        items=_convert_numeric_columns(log.item_table),
        source_users=_convert_numeric_columns(log.user_table.take(summary.source_user_indices)),
        observed=summary.observed,
        posterior_samples=chain.sampled_effects,
    )


def _convert_numeric_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Parse the attribute columns that hold numbers, for plug-ins. Ids and labels stay text."""
    table = table.reset_index(drop=True)
    for column in table.columns[1:]:
        codes, levels = pd.factorize(table[column])
        if (values := parse_numeric_levels(column, pd.Index(levels))) is not None:
            table[column] = values[codes]
    return table


def _estimate_auc(scores: Floats, is_clicked: Bools, user_indices: Ints) -> Estimate:
    """Return the AUC over all rows, with a standard error that is clustered by user."""
    auc = compute_auc(scores, is_clicked, np.zeros_like(user_indices))
    if auc is None:
        return Estimate.from_reason(MissingReason.NO_HELD_OUT_LABELS)
    standard_error = auc.aggregate_by_user(user_indices, 0).standard_error
    return Estimate.from_standard_error(auc.value, standard_error)
