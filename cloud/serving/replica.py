"""Discrete-event simulation of one GPU replica, and a table of its latency by load.

A load is an arrival rate as a fraction of the replica's capacity.
"""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
import simpy

from scenarios.schema import Scenario
from scenarios.system import ROW_MS_BY_RANKER
from sim.arrays import Floats, RowBatch, compile_kernel
from sim.clock import HOUR_S
from sim.randomness import KeyedRng

LOAD_GRID = (
    *(0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.96, 0.98),
    *(1.0, 1.02, 1.05, 1.1, 1.2, 1.5, 2.0, 3.0),
)
"""The loads at which latency is tabulated. They are denser near 1, where latency rises steeply."""
QUANTILE_COUNT = 1_001
_DEFAULT_REQUEST_COUNT = 30_000
_WARMUP_FRACTION = 0.1  # The queue starts empty, so this fraction of the requests is discarded.


@dataclass(frozen=True)
class Replica:
    """A GPU server with dynamic batching, a bounded queue and a timeout.

    Every request costs the time to retrieve and rank the full number of candidates.
    """

    service_ms: tuple[float, ...]  # The service time for each batch size, from 1 to the maximum.
    queue_size: int
    timeout_ms: float

    @classmethod
    def from_scenario(cls, scenario: Scenario) -> Replica:
        """Return the replica that `scenario.fleet` describes.

        Measured times in `fleet.service_ms` are interpolated linearly, and extrapolated from the
        last two. Without them, the service time is linear in the batch size.
        """
        fleet = scenario.fleet
        batch_sizes = np.arange(1, min(fleet.max_batch, fleet.queue_size) + 1)
        if fleet.service_ms:
            measured_sizes, measured_ms = np.array(sorted(fleet.service_ms.items())).T
            extrapolated_ms = (
                (batch_sizes - measured_sizes[-1]).clip(0)
                * (measured_ms[-1] - measured_ms[-2])
                / (measured_sizes[-1] - measured_sizes[-2])
            )
            service_ms = np.interp(batch_sizes, measured_sizes, measured_ms) + extrapolated_ms
        else:
            row_ms = ROW_MS_BY_RANKER["swan"] if fleet.row_ms is None else fleet.row_ms
            request_ms = row_ms * scenario.candidate_count * (1 + scenario.retrieval.cost)
            service_ms = fleet.batch_ms + batch_sizes * request_ms
        return cls(tuple(service_ms.tolist()), fleet.queue_size, scenario.serving.timeout_ms)

    @property
    def idle_latency_ms(self) -> float:
        """The latency of a single request on an idle GPU."""
        return self.service_ms[0]

    @property
    def gpu_ms_per_request(self) -> float:
        """The GPU time per request in full batches, which is the inverse of the capacity."""
        return self.service_ms[-1] / len(self.service_ms)

    def simulate_latencies_ms(
        self, load: float, request_count: int = _DEFAULT_REQUEST_COUNT
    ) -> Floats:
        """Return the times from arrival to reply under Poisson arrivals at `load`.

        A dropped request has infinite latency. Requests in the warm-up are omitted.
        """
        if load * self.gpu_ms_per_request == 0:
            return np.full(request_count, self.idle_latency_ms)
        rng = KeyedRng.from_seed(0, "replica").split(request_count)
        interarrival_times_ms = rng.sample_exponential() * self.gpu_ms_per_request / load
        latencies_ms = np.full(request_count, np.inf)
        env = simpy.Environment()
        queue: deque[tuple[int, float]] = deque()
        arrival_event = env.event()

        def generate_arrivals() -> Generator[simpy.Event]:
            for request_index, interarrival_ms in enumerate(interarrival_times_ms.tolist()):
                yield env.timeout(interarrival_ms)
                if len(queue) < self.queue_size:
                    queue.append((request_index, env.now))
                    if not arrival_event.triggered:
                        arrival_event.succeed()

        def serve_batches() -> Generator[simpy.Event]:
            nonlocal arrival_event
            while True:
                while queue and env.now - queue[0][1] > self.timeout_ms:
                    queue.popleft()
                if not queue:
                    arrival_event = env.event()
                    yield arrival_event
                batch = [queue.popleft() for _ in range(min(len(queue), len(self.service_ms)))]
                yield env.timeout(self.service_ms[len(batch) - 1])
                for request_index, arrival_ms in batch:
                    latencies_ms[request_index] = env.now - arrival_ms

        env.process(serve_batches())
        env.process(generate_arrivals())
        env.run()
        return latencies_ms[int(_WARMUP_FRACTION * request_count) :]


def compute_cost_per_1000_requests(scenario: Scenario) -> float:
    """Return the price of the GPU time that 1,000 requests take."""
    # The GPU milliseconds of one request equal the GPU seconds of 1,000 requests.
    gpu_hours = Replica.from_scenario(scenario).gpu_ms_per_request / HOUR_S
    return gpu_hours * scenario.fleet.price_per_gpu_hour


@dataclass(frozen=True)
class LatencyTable(RowBatch):
    """The success rate and latency quantiles of a replica over a grid of loads."""

    load: Floats  # [loads]
    success_rate: Floats  # [loads], the share of requests that are not dropped
    latency_ms: Floats  # [loads, QUANTILE_COUNT], of the successful requests

    @classmethod
    def from_replica(cls, replica: Replica, loads: tuple[float, ...] = LOAD_GRID) -> LatencyTable:
        """Simulate `replica` at each of `loads`, and tabulate the results."""
        quantile_levels = np.linspace(0, 1, QUANTILE_COUNT)
        success_rates = []
        quantiles_ms = []
        for load in loads:
            latencies_ms = replica.simulate_latencies_ms(load)
            is_served = np.isfinite(latencies_ms)
            served_ms = latencies_ms[is_served] if is_served.any() else [replica.timeout_ms]
            success_rates.append(is_served.mean())
            quantiles_ms.append(np.quantile(served_ms, quantile_levels))
        return cls(np.array(loads), np.array(success_rates), np.array(quantiles_ms))

    def sample_latency_ms(self, load: Floats, quantile: Floats) -> Floats:
        """Return the latency at each `load` and `quantile`, which are broadcast together.

        A request whose `quantile` is not below the success rate is dropped, with infinite latency.
        """
        shape = np.broadcast(load, quantile).shape
        loads = np.full(shape, load).ravel()
        quantiles = np.full(shape, quantile).ravel()
        return _interpolate_latencies_ms(
            self.load, self.success_rate, self.latency_ms, loads, quantiles
        ).reshape(shape)


@compile_kernel
def _interpolate_latencies_ms(
    load_grid: Floats, success_rates: Floats, table_ms: Floats, loads: Floats, quantiles: Floats
) -> Floats:
    latencies_ms = np.full(len(loads), np.inf)
    for row in range(len(loads)):
        load = loads[row]
        lower = 0
        while lower < len(load_grid) - 2 and load_grid[lower + 1] <= load:
            lower += 1
        upper = lower + 1
        weight = (load - load_grid[lower]) / (load_grid[upper] - load_grid[lower])
        weight = min(max(weight, 0.0), 1.0)
        success_rate = success_rates[lower] + weight * (success_rates[upper] - success_rates[lower])
        # Beyond the grid, throughput is constant, so the success rate is inverse to the load.
        success_rate /= max(load / load_grid[-1], 1.0)
        if quantiles[row] < success_rate:
            quantile_index = int(quantiles[row] / success_rate * (QUANTILE_COUNT - 1) + 0.5)
            lower_ms = table_ms[lower, quantile_index]
            upper_ms = table_ms[upper, quantile_index]
            latencies_ms[row] = lower_ms + weight * (upper_ms - lower_ms)
    return latencies_ms
