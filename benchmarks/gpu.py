"""Measure a cloud model's service time by batch size, and fit the `fleet` settings to it.

Usage: python benchmarks/gpu.py [auto|cpu|cuda] [MODEL]
"""

import sys
import time
import timeit

import numpy as np
import torch
from common import print_machine_info, print_table

from cloud.accelerator import choose_accelerator
from cloud.scoring import LearnedRanker
from cloud.training import TrainingDataset, train_cloud_model
from cygnet.pipeline.pretest import simulate_warmup
from scenarios.loader import load_scenario
from scenarios.models import RankerSettings
from sim.clock import Period
from sim.observations import Request
from sim.world import World

BATCH_SIZES = (1, 8, 64, 512, 4_096, 32_768)
"""The numbers of requests in a batch. The largest is measured only on a GPU."""


def measure_service_ms(ranker: LearnedRanker, request: Request) -> float:
    """Return the median time to score `request`, including features and transfers to the host.

    It is scored at least four times and for at least a second. The first time is discarded.
    """
    durations_s: list[float] = []
    start_time = time.perf_counter()
    while len(durations_s) < 4 or time.perf_counter() - start_time < 1:
        durations_s.append(timeit.timeit(lambda: ranker.score(request), number=1))
    return 1000 * float(np.median(durations_s[1:]))


def format_service_time(duration_ms: float, row_count: int) -> tuple[str, str]:
    """Return a batch's duration, and its throughput in millions of rows per second."""
    return f"{duration_ms:.2f} ms", f"{row_count / duration_ms / 1000:.2f}M"


def main(requested_accelerator: str = "auto", model_name: str = "swan") -> None:
    accelerator = choose_accelerator(requested_accelerator)
    scenario = load_scenario("launch")
    settings = RankerSettings(name=model_name)
    world = World.build(scenario)
    period = Period.create_warmup(scenario)
    log = simulate_warmup(world, period, np.arange(period.user_count)).log.filter_by_page_shown(1)
    dataset = TrainingDataset.from_log(world.catalog, log, settings)
    epoch_count = scenario.training.epochs
    for _ in range(2):  # The first training in a process also loads the kernels.
        model = train_cloud_model(settings, dataset, epoch_count, 0, accelerator)
    ranker = LearnedRanker(model, world.catalog)
    rng = np.random.default_rng(0)

    def sample_request(batch_size: int, page: int) -> Request:
        sessions = log[rng.integers(len(log), size=batch_size)]
        candidates = world.catalog.pool[sessions.scene, : scenario.candidate_count]
        return sessions.build_request(page, candidates)

    batch_sizes = BATCH_SIZES if accelerator == "cuda" else BATCH_SIZES[:-1]
    row_counts = np.array(batch_sizes) * scenario.candidate_count
    initial_ms, refresh_ms = (
        np.array([measure_service_ms(ranker, sample_request(size, page)) for size in batch_sizes])
        for page in (0, 1)
    )

    print_machine_info()
    hardware = torch.cuda.get_device_name() if accelerator == "cuda" else "one CPU core"
    print(f"{model_name} on {hardware}")
    training_rate = epoch_count * dataset.examples.impression_mask.sum() / model.training_s
    print(f"Training: {training_rate:,.0f} rows/s\n")
    rows = [
        (
            f"{batch_size:,}",
            *format_service_time(initial_ms[index], row_counts[index]),
            *format_service_time(refresh_ms[index], row_counts[index]),
        )
        for index, batch_size in enumerate(batch_sizes)
    ]
    print_table(("Requests", "Initial ranking", "Rows/s", "Re-fresh", "Rows/s"), rows)
    row_ms, batch_ms = np.polyfit(row_counts, refresh_ms, 1, w=1 / refresh_ms)
    print(f"fleet: {{batch_ms: {max(batch_ms, 0):.3g}, row_ms: {row_ms:.3g}}}")


if __name__ == "__main__":
    main(*sys.argv[1:])
