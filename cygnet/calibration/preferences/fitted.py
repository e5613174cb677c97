"""User preferences that are fitted to a log with items."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import override

import numpy as np
from threadpoolctl import threadpool_limits

from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.calibration import CalibrationNotice
from cygnet.analysis.reports.calibration import Assumption, FittedWorldSummary, ParameterEstimate
from cygnet.calibration.log_preparation import CalibrationLog
from cygnet.calibration.posterior.fitting import PosteriorFit, fit_posterior
from cygnet.calibration.posterior.training_log import TrainingLog
from cygnet.calibration.preferences.base import (
    MatchingStage,
    PreferencePair,
    PreferenceReport,
    Preferences,
    PreferenceSettings,
)
from cygnet.display.formatting import format_count
from cygnet.execution.workers import Workers
from cygnet.pipeline.cache import DiskCache
from cygnet.store.directories import allocate_temporary_path, ensure_writable
from scenarios.errors import CHOOSE_DIRECTORY_HINT, add_error_prefix, translate_write_errors
from scenarios.limits import MAX_TOTAL_POOL_SIZE
from scenarios.world import BehaviourSettings
from sim.arrays import Floats
from sim.clock import DAY_S

# The variance between replicates measures the fit's uncertainty, and three estimate it poorly.
_REPLICATE_COUNT = 5
_MAX_MEAN_SCENE_BIAS = 0.15  # in log-odds


@dataclass(frozen=True)
class FittedPreferences(Preferences):
    """A posterior fit, whose world has been written to a temporary directory.

    Attributes:
        fit: The fitted world and its estimates.
        pool_size: The maximum number of items in a scene's pool.
        notices: What the fit dropped from the log.
        digest: The hash of the world's files.
        temporary_directory: Where the files are until `store` is called.
        output_directory: Where `store` moves them. If it is None, they stay in the same parent
            directory and are named by `digest`.
    """

    fit: PosteriorFit
    pool_size: int
    notices: list[Notice]
    digest: str
    temporary_directory: Path
    output_directory: Path | None

    @property
    def _stored_directory(self) -> Path:
        return self.output_directory or self.temporary_directory.with_name(self.digest)

    @property
    @override
    def settings(self) -> PreferenceSettings:
        # A directory beside the scenario file has a relative path, so that both can be moved.
        stored_path = (
            self.output_directory.name if self.output_directory else self._stored_directory
        )
        return PreferenceSettings(
            world={"learned": {"folder": str(self.temporary_directory), "digest": self.digest}},
            stored_world={"learned": {"folder": str(stored_path), "digest": self.digest}},
            scenes={"pool_size": self.pool_size},
            uncertainty={"replicates": _REPLICATE_COUNT},
        )

    @property
    @override
    def report(self) -> PreferenceReport:
        world = self.fit.fitted_world
        return PreferenceReport(
            assumptions=[Assumption.RETRIEVAL, Assumption.DWELL_LOYALTY_AND_ABANDONMENT],
            notices=self.notices,
            directory=self._stored_directory,
            summary=FittedWorldSummary(
                user_count=len(world.source_users),
                item_count=len(world.items),
                category_count=len(world.manifest.categories),
                category_column=self.fit.category_column,
                low_support_threshold=world.manifest.thin_below,
            ),
            held_out_auc=self.fit.held_out_auc,
        )

    @override
    def list_matching_stages(self, control_ranker: str) -> list[MatchingStage]:
        """Always match under `logged`, so that the world is not adjusted to favour any control."""
        return [MatchingStage("logged", 3)]

    @override
    def compute_residual_log_odds(self, scene_log_odds: Floats) -> Floats:
        """Return zeros, because the fitted scene effects already explain each scene's CTR."""
        return np.zeros_like(scene_log_odds)

    @override
    def compute_base_log_odds(self, scene_biases: Floats) -> float:
        return 0.0

    @override
    def resolve_click_settings(self, moment_matched_settings: dict[str, float]) -> dict[str, float]:
        return self.fit.fitted_world.manifest.fitted

    @override
    def resolve_leave_probabilities(
        self, moment_matched_settings: dict[str, float]
    ) -> dict[str, float]:
        """Prefer the fitted probabilities, which a log of aggregated rows does not give."""
        fitted = self.fit.fitted_world.manifest.fitted
        return {
            name: fitted.get(name, probability)
            for name, probability in moment_matched_settings.items()
        }

    @override
    def check_scene_bias(self, mean_bias: float) -> list[Notice]:
        if abs(mean_bias) > _MAX_MEAN_SCENE_BIAS:
            return [create_notice(CalibrationNotice.LARGE_CTR_CORRECTION, log_odds=mean_bias)]
        return []

    @override
    def list_parameter_estimates(self, behaviour: dict[str, float]) -> dict[str, ParameterEstimate]:
        """Return every `behaviour` setting that the world uses. Those not fitted are assumed."""
        values = BehaviourSettings(**behaviour).model_dump(exclude={"base_click_rate"})
        if not values["order_rate"]:
            del values["order_rate"]
        estimates = self.fit.parameter_estimates
        return {
            name: estimates.get(name, ParameterEstimate(value=value, assumed=True))
            for name, value in values.items()
        }

    @override
    def store(self) -> None:
        # The cache may already have a directory with this digest.
        if not self._stored_directory.exists():
            with translate_write_errors(self._stored_directory, CHOOSE_DIRECTORY_HINT):
                self.temporary_directory.rename(self._stored_directory)


@contextmanager
def fit_preferences(
    log: CalibrationLog,
    calendar_item_pools: list[list[str]],
    output_directory: Path | None,
    workers: Workers,
) -> Iterator[PreferencePair]:
    """Fit a world without and with the held-out days, and write both to hidden directories.

    Those are beside `output_directory`, or in the cache if it is None. They are deleted on exit,
    unless they have been stored. This releases the rows of `log`.
    """
    parent = output_directory.parent if output_directory else DiskCache().directory / "learned"
    ensure_writable(parent, CHOOSE_DIRECTORY_HINT)
    with add_error_prefix(log.source):
        holdout_fit, full_fit, notices = _fit_posteriors(log, calendar_item_pools, workers)

    logged_pool_sizes = np.diff(full_fit.fitted_world.observed.stock_starts).tolist()
    pool_sizes = [*logged_pool_sizes, *map(len, calendar_item_pools)]
    pool_size = min(max(pool_sizes), MAX_TOTAL_POOL_SIZE // len(pool_sizes))
    if pool_size < max(pool_sizes):
        notices.append(create_notice(CalibrationNotice.ITEM_POOLS_TRUNCATED, pool_size=pool_size))

    with ExitStack() as stack:

        def write_world(fit: PosteriorFit) -> FittedPreferences:
            directory = stack.enter_context(allocate_temporary_path(parent)).absolute()
            with translate_write_errors(parent, CHOOSE_DIRECTORY_HINT):
                digest = fit.fitted_world.write(directory)
            return FittedPreferences(fit, pool_size, notices, digest, directory, output_directory)

        yield PreferencePair(write_world(holdout_fit), write_world(full_fit))


def _fit_posteriors(
    log: CalibrationLog, calendar_item_pools: list[list[str]], workers: Workers
) -> tuple[PosteriorFit, PosteriorFit, list[Notice]]:
    """Return the fits without and with the held-out days, and notices about the rows they used."""
    metadata = log.metadata
    calendar_item_ids = list(chain.from_iterable(calendar_item_pools))
    training_log = TrainingLog.from_dataframe(
        log.rows, log.select_attributes(), metadata.page_size, calendar_item_ids
    )
    log.release_rows()

    def fit_first_days(day_count: int) -> PosteriorFit:
        stage = f"Fitting user preferences to {format_count(day_count, 'day')}"

        def report_progress(completed_count: int, sweep_count: int) -> None:
            workers.pool.raise_if_failed()
            workers.progress(stage, completed_count, sweep_count)

        return fit_posterior(
            training_log, day_count * DAY_S, metadata.page_size, metadata.seed, report_progress
        )

    # One BLAS thread for each fit keeps the order of floating-point sums reproducible.
    with threadpool_limits(1):
        holdout_fit, full_fit = workers.run_pair(
            partial(fit_first_days, log.held_out_days.start),
            partial(fit_first_days, metadata.day_count),
        )
    return holdout_fit, full_fit, training_log.notices
