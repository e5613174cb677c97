"""Train and simulate all the replicates of a scenario, and combine their results."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

import pandas as pd

from cygnet.analysis.experiment_data import ExperimentData
from cygnet.analysis.notices import create_notice
from cygnet.analysis.notices.runs import RunNotice
from cygnet.analysis.replicate_size import choose_later_user_count
from cygnet.analysis.replicates import compute_between_scene_variance, compute_true_values
from cygnet.execution.pool import wait_for_result
from cygnet.execution.workers import Workers
from cygnet.ingestion.log_writer import LogWriter
from cygnet.pipeline.replicate import SimulationResult, simulate_replicate
from cygnet.pipeline.rollout import TrainedArtifacts
from cygnet.pipeline.total_progress import Phase, TotalProgress
from scenarios.schema import Scenario

type ProvisionalCallback = Callable[[SimulationResult], None]


def simulate_scenario(
    scenario: Scenario,
    workers: Workers,
    include_split_test: bool = True,
    include_pre_period: bool = True,
    log_writer: LogWriter | None = None,
    on_provisional: ProvisionalCallback | None = None,
) -> SimulationResult:
    """Train and simulate every replicate. Those after the first simulate only the full rollouts.

    Args:
        scenario: The scenario to simulate.
        workers: The pool that runs the tasks.
        include_split_test: Whether to simulate the split test as well as the full rollouts.
        include_pre_period: Whether to simulate the days from which CUPED takes its covariates.
        log_writer: A destination for the split test's impressions.
        on_provisional: Receives the result so far, after each replicate but the last.
    """
    simulation = _Simulation(scenario, workers, on_provisional)
    simulate_first = partial(
        simulation.simulate_first_replicate, include_split_test, include_pre_period, log_writer
    )
    if scenario.replicates == 1:
        return simulate_first()

    def simulate_and_publish_first() -> None:
        simulate_first()
        simulation.publish_provisional_result()

    if workers.pool.worker_count <= len(scenario.arms):  # One replicate occupies all the workers.
        simulate_first()
        first_job = simulation.publish_provisional_result
    else:
        first_job = simulate_and_publish_first
    workers.run_pair(first_job, simulation.simulate_later_replicates)
    return simulation.combine_replicates()


class _Simulation:
    """The replicates of one scenario, which several threads simulate."""

    def __init__(
        self, scenario: Scenario, workers: Workers, on_provisional: ProvisionalCallback | None
    ) -> None:
        self._scenario = scenario
        self._replicates = scenario.list_replicates()
        self._workers = workers
        self._on_provisional = on_provisional
        self._progress = TotalProgress(scenario, workers.progress)
        self._first_result = Future[SimulationResult]()
        self._later_user_count = Future[int]()
        # Each finished replicate's rows of `replicate_values` and `scene_variances`, by index.
        self._summaries: dict[int, tuple[pd.DataFrame, pd.DataFrame]] = {}
        self._published_count = 0
        self._publication_lock = threading.Lock()

    def simulate_first_replicate(
        self, include_split_test: bool, include_pre_period: bool, log_writer: LogWriter | None
    ) -> SimulationResult:
        """Simulate the first replicate, and choose the size of the others from its variances."""
        artifacts = self._train_replicate(0)
        with self._progress.track_phase(Phase.ROLLOUTS, 0) as on_progress:
            result = simulate_replicate(
                self._replicates[0],
                artifacts,
                self._get_workers(0),
                on_progress,
                include_split_test=include_split_test,
                include_pre_period=include_pre_period,
                include_serving_metrics=True,
                log_writer=log_writer,
            )
        if len(self._replicates) > 1:
            self._first_result.set_result(result)
            self._summarize_replicate(0, result.experiment_data)
            user_count = choose_later_user_count(result.experiment_data, self._summaries[0][1])
            self._progress.set_later_user_count(user_count)
            self._later_user_count.set_result(user_count)
        return result

    def simulate_later_replicates(self) -> None:
        indices = range(1, len(self._replicates))
        jobs = [partial(self._simulate_later_replicate, index) for index in indices]
        self._workers.run_concurrently(jobs, max_concurrency=self._workers.pool.worker_count)

    def publish_provisional_result(self) -> None:
        """Publish the finished replicates, unless they are all, or have already been published."""
        with self._publication_lock:
            if self._on_provisional and len(self._summaries) > self._published_count:
                result = self.combine_replicates()
                self._published_count = result.experiment_data.replicate_count
                if result.experiment_data.design.is_provisional:
                    self._on_provisional(result)

    def combine_replicates(self) -> SimulationResult:
        """Return the first replicate's result, with the summaries of all that have finished."""
        result = self._first_result.result()
        summaries = [summary for _, summary in sorted(self._summaries.copy().items())]
        experiment = replace(result.experiment_data, scenario=self._scenario)
        if len(summaries) > 1:
            true_values, scene_variances = zip(*summaries, strict=True)
            experiment = replace(
                experiment,
                replicate_values=pd.concat(true_values, ignore_index=True),
                scene_variances=pd.concat(scene_variances, ignore_index=True),
            )
        if len(summaries) < len(self._replicates):
            issue = create_notice(
                RunNotice.PROVISIONAL, count=len(summaries), total=len(self._replicates)
            )
            design = experiment.design.model_copy(update={"blocking_issues": [issue]})
            experiment = replace(experiment, design=design)
        return result._replace(experiment_data=experiment)

    def _simulate_later_replicate(self, index: int) -> None:
        artifacts = self._train_replicate(index)
        user_count = wait_for_result(self._later_user_count, self._workers.pool.raise_if_failed)
        scenario = self._replicates[index].with_user_count(user_count)
        with self._progress.track_phase(Phase.ROLLOUTS, index) as on_progress:
            result = simulate_replicate(scenario, artifacts, self._get_workers(index), on_progress)
        self._summarize_replicate(index, result.experiment_data)
        self.publish_provisional_result()

    def _train_replicate(self, index: int) -> TrainedArtifacts:
        with self._progress.track_phase(Phase.TRAINING, index) as on_progress:
            return TrainedArtifacts.get_or_create(
                self._replicates[index], self._get_workers(index), on_progress
            )

    def _summarize_replicate(self, index: int, experiment: ExperimentData) -> None:
        seed = self._replicates[index].seed
        self._summaries[index] = (
            compute_true_values(experiment, seed),
            compute_between_scene_variance(experiment, seed),
        )

    def _get_workers(self, index: int) -> Workers:
        return self._workers.with_replicate_prefix(index + 1, len(self._replicates))
