"""End-to-end latency at a given load, estimated from evenly distributed probe requests."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from cloud.serving.replica import LatencyTable, Replica
from scenarios.arms import Arm
from scenarios.schema import Scenario
from scenarios.system import NetworkSettings
from sim.arrays import Bools, Floats
from sim.network import NetworkSimulator
from sim.randomness import KeyedRng

PROBE_COUNT = 2_000
MAX_SAFE_UTILISATION = 0.85  # Above this utilisation, queueing delay grows rapidly.
_TRANSIT_SAMPLES_PER_PROBE = 25


class _ClassProbe(NamedTuple):
    """The probe for a network class or device class that has its own p99 limit."""

    class_name: str
    probe: LatencyProbe
    inference_ms: float


class LatencyProbe:
    """Synthetic requests that measure the latency distribution.

    An hour of simulated sessions has too few requests to estimate a p99. Probes use the same
    network and replica models as simulated requests. A probe that is dropped, lost or late has
    the timeout as its latency. If `network` names a network class, all probes use that class.
    """

    def __init__(self, scenario: Scenario, table: LatencyTable, network: str | None = None) -> None:
        self._scenario = scenario
        self._latency_table = table
        self._transit_ms = _compute_transit_quantiles(scenario, network)
        # Multiples of two irrational numbers give low-discrepancy, uncorrelated sequences.
        midpoints = np.arange(PROBE_COUNT) + 0.5
        self.hour_fraction = midpoints * 2**0.5 % 1
        self._quantiles = midpoints * (5**0.5 - 1) / 2 % 1

    def compute_latencies_ms(self, load: Floats, network_slowdown: Floats | float = 1.0) -> Floats:
        """Return each probe's latency. The arguments broadcast against [..., PROBE_COUNT]."""
        server_ms = self._latency_table.sample_latency_ms(load, self._quantiles)
        latency_ms: Floats = self._transit_ms * network_slowdown + server_ms
        return np.minimum(latency_ms, self._scenario.serving.timeout_ms)

    def check_class_limits(self, load: Floats, network_slowdown: Floats | float = 1.0) -> Bools:
        """Return, for each row of `load`, whether all of `fleet.max_p99_ms_by_class` are met."""
        is_within_limits = np.ones(load.shape[:-1], bool)
        for class_name, probe, inference_ms in self._class_probes:
            p99s_ms = np.quantile(probe.compute_latencies_ms(load, network_slowdown), 0.99, axis=-1)
            is_within_limits &= [
                self._scenario.is_within_p99_limit(p99_ms + inference_ms, class_name)
                for p99_ms in p99s_ms
            ]
        return is_within_limits

    def compute_max_utilisation(self) -> float:
        """Return the highest utilisation that meets the p99 limits, less a margin for retries.

        It is at most `MAX_SAFE_UTILISATION`, which also applies if an idle fleet exceeds a limit.
        """
        serving = self._scenario.serving
        loads = np.linspace(0, MAX_SAFE_UTILISATION, 86)
        latencies_ms = self.compute_latencies_ms(loads[:, None])
        is_within_limits = self.check_class_limits(loads[:, None]) & [
            self._scenario.is_within_p99_limit(p99_ms)
            for p99_ms in np.quantile(latencies_ms, 0.99, axis=1)
        ]
        # If the first load already exceeds a limit, the index is -1 and selects the highest load.
        load_index = np.count_nonzero(np.logical_and.accumulate(is_within_limits)) - 1
        failure_rate = np.mean(latencies_ms[load_index] >= serving.timeout_ms)
        attempts_per_request = np.sum(failure_rate ** np.arange(1 + serving.retries))
        return float(loads[load_index] / attempts_per_request)

    @cached_property
    def _class_probes(self) -> list[_ClassProbe]:
        scenario = self._scenario
        limits = scenario.fleet.max_p99_ms_by_class
        network_probes = [
            _ClassProbe(name, LatencyProbe(scenario, self._latency_table, name), 0.0)
            for name in scenario.network.classes
            if name in limits
        ]
        device_probes = [
            _ClassProbe(name, self, inference_ms)
            for name, inference_ms in get_device_inference_ms(scenario).items()
            if name in limits
        ]
        return network_probes + device_probes


def get_device_inference_ms(scenario: Scenario) -> dict[str, float]:
    """Return the latency that re-ranking adds on each device class, for a single-arm `scenario`."""
    has_reranker = any(arm.policy_spec.has_reranker for arm in scenario.arms.values())
    return {
        name: device_class.inference_ms if has_reranker else 0.0
        for name, device_class in scenario.phones.classes.items()
    }


def compute_idle_network_stats(scenario: Scenario) -> Floats:
    """Return each network class's success rate and mean latency in seconds, as [classes, 2].

    The values are those that a gateway would measure on an idle fleet, outside incidents.
    """
    timeout_ms = scenario.serving.timeout_ms
    transit_ms = np.array(
        [_compute_transit_quantiles(scenario, name) for name in scenario.network.classes]
    )
    latencies_ms = transit_ms + Replica.from_scenario(scenario).idle_latency_ms
    success_rate = (latencies_ms <= timeout_ms).mean(axis=1)
    mean_latency_ms = latencies_ms.clip(max=timeout_ms).mean(axis=1)
    return np.column_stack([success_rate, mean_latency_ms / 1000])


def _compute_transit_quantiles(scenario: Scenario, class_name: str | None) -> Floats:
    """Return `PROBE_COUNT` quantiles of the network time to fill a cache, outside incidents.

    They are for the network class `class_name`, or for the mixture of all classes if it is None.
    """
    reply_item_count = min(scenario.serving.cache_size, scenario.candidate_count)
    reply_bytes = reply_item_count * scenario.serving.item_bytes
    network_json = scenario.network.model_dump_json()
    return _sample_transit_quantiles(scenario.seed, network_json, class_name, reply_bytes)


@lru_cache(maxsize=64)  # All arms, and all estimates of a scenario, need the same quantiles.
def _sample_transit_quantiles(
    seed: int, network_json: str, class_name: str | None, reply_bytes: int
) -> Floats:
    settings = NetworkSettings.model_validate_json(network_json)
    scenario = Scenario(seed=seed, network=settings, arms={"unused": Arm()})
    user_ids = np.arange(PROBE_COUNT * _TRANSIT_SAMPLES_PER_PROBE)
    rng = KeyedRng.from_seed(scenario.seed, "probe", user_ids)
    if class_name is None:
        class_shares = [network.share for network in scenario.network.classes.values()]
    else:
        class_shares = [float(name == class_name) for name in scenario.network.classes]
    class_indices = rng.derive("network").sample_categorical(class_shares)
    transit_ms = NetworkSimulator(scenario, user_ids, class_indices).sample_transit_ms(
        user_indices=user_ids,
        time_s=np.full(len(user_ids), -1.0),  # No incident starts before time 0.
        rng_state=rng.state,
        reply_bytes=reply_bytes,
    )
    return np.sort(transit_ms)[_TRANSIT_SAMPLES_PER_PROBE // 2 :: _TRANSIT_SAMPLES_PER_PROBE].copy()
