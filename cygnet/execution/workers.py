"""Run stages of tasks on a pool, and report their progress.

A *task* is a picklable function that runs in a worker. A *stage* is a named list of tasks. A *job*
is a function that runs on a thread of this process, and submits stages.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import TypedDict, cast

from cloud.accelerator import choose_accelerator
from cloud.trained_model import Accelerator
from cygnet.display.progress import TOTAL_STAGE
from cygnet.execution.cluster import DaskBackend
from cygnet.execution.local import LocalBackend, resolve_worker_count
from cygnet.execution.pool import Backend, Pool, wait_for_result
from cygnet.execution.progress import (
    ProgressCallback,
    print_notebook_progress,
    synchronize_callback,
)
from cygnet.plugins import Plugins
from scenarios.schema import Scenario


class ExecutionOptions(TypedDict, total=False):
    """The optional keyword arguments of every public function that simulates.

    Attributes:
        workers: The number of worker processes, from 1 to 256. The default is one per core, up to
            8. With 1, all tasks run in the calling process.
        scheduler: The address of a Dask scheduler, whose workers replace the local ones.
        accelerator: Where the cloud models are trained and scored: "auto" (the default), "cpu" or
            "cuda".
        plugins: Your own retrievers, rankers, re-rankers and policies, by the name that follows
            `plugin:` in the scenario.
        progress: A function that receives a stage's name, its number of completed tasks and its
            total number of tasks. The counts of the stage "Total" give the share of the whole
            simulation that is done. The default prints them in a notebook, and nothing elsewhere.
        provisional: A function that receives the estimates so far as text, after each replicate
            but the last.
    """

    workers: int | None
    scheduler: str | None
    accelerator: str
    plugins: Plugins | None
    progress: ProgressCallback
    provisional: Callable[[str], object]


@dataclass(frozen=True)
class Workers:
    """A pool, with the other resolved `ExecutionOptions` of one command.

    A task's result depends only on its arguments, so the choice of pool never changes a result.
    """

    pool: Pool
    progress: ProgressCallback
    accelerator: Accelerator  # It applies only to the cloud models.
    plugins: Plugins
    on_provisional: Callable[[str], object] | None

    @classmethod
    def start(
        cls,
        workers: int | None = None,
        progress: ProgressCallback = print_notebook_progress,
        accelerator: str = "auto",
        plugins: Plugins | None = None,
        scheduler: str | None = None,
        provisional: Callable[[str], object] | None = None,
    ) -> Workers:
        """Validate the options, which `ExecutionOptions` documents, and create their pool."""
        worker_count = resolve_worker_count(workers)
        backend: Backend | None = None
        if scheduler:
            backend = DaskBackend(scheduler)
        elif worker_count > 1:
            backend = LocalBackend(worker_count)
        return cls(
            pool=Pool(backend),
            progress=synchronize_callback(progress),
            accelerator=choose_accelerator(accelerator),
            plugins=plugins or {},
            on_provisional=provisional,
        )

    def with_stage_prefix(self, prefix: str) -> Workers:
        """Return a copy that shares the pool, and reports each stage as `prefix: stage`.

        It is for one part of a command, so it does not report `TOTAL_STAGE`.
        """

        def report_progress(stage: str, completed_count: int, total_count: int) -> None:
            if stage != TOTAL_STAGE:
                self.progress(f"{prefix}: {stage}", completed_count, total_count)

        return replace(self, progress=report_progress)

    def with_total_range(self, start_share: float, end_share: float) -> Workers:
        """Return a copy whose `TOTAL_STAGE` runs only between these shares of the command."""

        def report_progress(stage: str, completed_count: int, total_count: int) -> None:
            if stage == TOTAL_STAGE:
                completed_count = round(
                    start_share * total_count + (end_share - start_share) * completed_count
                )
            self.progress(stage, completed_count, total_count)

        return replace(self, progress=report_progress)

    def with_replicate_prefix(self, replicate_number: int, replicate_count: int) -> Workers:
        """Return a copy whose stage names start with `Replicate 1 of 3`, if there are several."""
        if replicate_count == 1:
            return self
        return self.with_stage_prefix(f"Replicate {replicate_number} of {replicate_count}")

    def run_stage[Result](self, stage: str, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """Submit `tasks` in order, and return their results in the same order."""
        results: list[Result] = []
        self.stream_stage(stage, tasks, results.append)
        return results

    def stream_stage[Result](
        self, stage: str, tasks: Sequence[Callable[[], Result]], on_result: Callable[[Result], None]
    ) -> None:
        """Submit `tasks`, and pass their results to `on_result` in order, without keeping them."""
        with self.pool.stop_on_failure():
            self.progress(stage, 0, len(tasks))
            # Each element is a function that waits for one task's result.
            pending = deque(map(self.pool.submit, tasks))
            while pending:
                on_result(pending.popleft()())
                self.progress(stage, len(tasks) - len(pending), len(tasks))

    def run_concurrently[Result](
        self, jobs: Sequence[Callable[[], Result]], max_concurrency: int = 0
    ) -> list[Result]:
        """Run `jobs` on threads, so that their stages overlap and keep the workers busy.

        The results are in the order of `jobs`. A `max_concurrency` of 0 means no limit. If the
        pool runs tasks in this process, the jobs run sequentially.
        """
        if self.pool.is_in_process or len(jobs) < 2:
            return [job() for job in jobs]

        def run_job(job: Callable[[], Result]) -> Result:
            with self.pool.stop_on_failure():
                self.pool.raise_if_failed()
                return job()

        with (
            ThreadPoolExecutor(max_concurrency or len(jobs)) as executor,
            self.pool.stop_on_failure(),
        ):
            futures = [executor.submit(run_job, job) for job in jobs]
            return [wait_for_result(future) for future in futures]

    def run_pair[First, Second](
        self, first_job: Callable[[], First], second_job: Callable[[], Second]
    ) -> tuple[First, Second]:
        """Run two jobs as `run_concurrently` does, and keep the type of each result."""
        first_result, second_result = self.run_concurrently([first_job, second_job])
        return cast("First", first_result), cast("Second", second_result)

    def map_replicates[Result](
        self, scenario: Scenario, job: Callable[[Scenario, Workers], Result]
    ) -> list[Result]:
        """Run `job` concurrently for each replicate of `scenario`, and return the results."""
        jobs = [
            partial(job, replicate, self.with_replicate_prefix(number, scenario.replicates))
            for number, replicate in enumerate(scenario.list_replicates(), start=1)
        ]
        return self.run_concurrently(jobs, max_concurrency=self.pool.worker_count)
