"""Cache what one replicate simulates, so that a later run simulates only what has changed."""

import io
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from cloud.serving.fleet import RefreshDemand
from cloud.trained_model import Accelerator, TrainedCloudModel
from controller.inference import TrainedController
from cygnet.pipeline.arms import ArmModels
from cygnet.pipeline.cache import SIMULATION_PREFIX, BytesEntry, DiskCache, compute_entry_hash
from cygnet.pipeline.shard_result import ShardResult
from cygnet.store.versions import compute_code_version
from device.inference import TrainedDeviceModel
from scenarios.errors import InputError
from scenarios.schema import Scenario
from sim.arrays import Ints
from sim.initial_rankings import InitialRankings
from sim.observations import Log
from sim.records import ExperimentView, RolloutResult, SessionTotals

ENABLE_ENV_VAR = "CYGNET_CACHE_ROLLOUTS"
# A key has every setting that is not listed here, so a new setting cannot make an entry stale.
_ANALYSIS_SETTINGS = {"name", "replicates", "order_value", "check_relatedness"}


@dataclass(frozen=True)
class ArmRollout:
    """One arm's results in one view, in the form of a cache entry.

    Attributes:
        log: The traced users' log. It has no profiles, which are real users' in a fitted world.
        exposure_entries: [3, N] the rows, the columns and the values of the exposure matrix.
        exposure_shape: [2] its shape.
    """

    sessions: SessionTotals
    log: Log
    exposure_entries: Ints
    exposure_shape: Ints
    refresh_demand: RefreshDemand

    @classmethod
    def from_result(cls, result: RolloutResult, refresh_demand: RefreshDemand) -> Self:
        exposure = result.exposure.tocoo()
        entries = np.stack([*exposure.coords, exposure.data])
        log = replace(result.log, profile=result.log.profile[:, :0])
        return cls(result.sessions, log, entries, np.array(exposure.shape), refresh_demand)

    def to_result(self) -> RolloutResult:
        rows, columns, counts = self.exposure_entries
        exposure = sparse.csr_array((counts, (rows, columns)), tuple(self.exposure_shape))
        return RolloutResult(self.sessions, exposure, self.log)


def make_model_key(models: ArmModels, is_prescored: bool) -> str:
    """Return what determines an arm's scores, apart from its settings.

    A model that is trained again on other hardware has other weights. Shared initial rankings
    (`is_prescored`) are scored in other batches, and so may round differently.
    """
    trained_models = (models.cloud, models.device, models.controller)
    hashes = [
        compute_entry_hash(model)
        for model in trained_models
        if isinstance(model, TrainedCloudModel | TrainedDeviceModel | TrainedController)
    ]
    return repr((hashes, is_prescored))


class RolloutCache:
    """The cached rollouts, initial rankings and pre-period of the replicate `scenario`.

    Nothing is cached for a scenario with several shards, whose entries would not fit, or
    if the environment variable CYGNET_CACHE_ROLLOUTS is 0. A failure to save an entry is ignored.
    """

    def __init__(self, scenario: Scenario, accelerator: Accelerator) -> None:
        self._scenario = scenario
        self._accelerator = accelerator
        self._disk_cache = DiskCache(SIMULATION_PREFIX)
        has_one_shard = scenario.users.count <= scenario.compute_max_shard_size(scenario.days)
        self._is_enabled = has_one_shard and os.environ.get(ENABLE_ENV_VAR) != "0"

    def load_shard(
        self, view: ExperimentView, arm_names: Sequence[str], model_keys: Mapping[str, str]
    ) -> ShardResult | None:
        """Return the result of the task that simulates `arm_names` together, if it is cached.

        `model_keys` has the result of `make_model_key` for each arm.
        """
        keys = self._make_rollout_keys(view, arm_names, model_keys)
        entries = {
            name: entry for name, key in keys.items() if (entry := self._load(ArmRollout, key))
        }
        if len(entries) < len(arm_names):
            return None
        rollouts = {name: entry.to_result() for name, entry in entries.items()}
        demands = {name: entry.refresh_demand for name, entry in entries.items()}
        return ShardResult(view, rollouts, demands)

    def save_shard(self, result: ShardResult, model_keys: Mapping[str, str]) -> None:
        keys = self._make_rollout_keys(result.view, list(result.rollouts), model_keys)
        for name, key in keys.items():
            self._save(
                ArmRollout.from_result(result.rollouts[name], result.refresh_demands[name]), key
            )

    def load_rankings(self, model: TrainedCloudModel) -> InitialRankings | None:
        return self._load(InitialRankings, self._make_rankings_key(model))

    def save_rankings(self, model: TrainedCloudModel, rankings: InitialRankings) -> None:
        self._save(rankings, self._make_rankings_key(model))

    def get_or_simulate_pre_period(
        self, max_shard_size: int, simulate: Callable[[], pd.DataFrame]
    ) -> pd.DataFrame:
        """Return the users' totals in the pre-period, from the cache or else from `simulate`."""
        if not self._is_enabled:
            return simulate()
        # The analysis package computes the totals, and the disk cache does not hash its code.
        key = repr((self._make_scenario_key(), max_shard_size, compute_code_version()))
        if entry := self._load(BytesEntry, key):
            return pd.read_parquet(io.BytesIO(entry.content))
        totals = simulate()
        self._save(BytesEntry(totals.to_parquet()), key)
        return totals

    def _load[Entry](self, entry_type: type[Entry], key: str) -> Entry | None:
        return self._disk_cache.load(entry_type, key) if self._is_enabled else None

    def _save(self, entry: object, key: str) -> None:
        if self._is_enabled:
            with suppress(InputError):  # The cache is read-only, or the disk is full.
                self._disk_cache.save(entry, key)

    def _make_rollout_keys(
        self, view: ExperimentView, arm_names: Sequence[str], model_keys: Mapping[str, str]
    ) -> dict[str, str]:
        """Return the key of each arm's `ArmRollout`, or no keys if the task cannot be cached."""
        arms = {name: self._scenario.arms[name] for name in arm_names}
        if not self._is_enabled or any(arm.has_external_inputs for arm in arms.values()):
            return {}
        excluded_fields = {"label"} if view == "split" else {"label", "share"}
        arm_keys = [
            (arm.model_dump_json(exclude=excluded_fields), model_keys[name])
            for name, arm in arms.items()
        ]
        scenario_key = self._make_scenario_key("cuped_days", fleet={"price_per_gpu_hour"})
        return {
            name: repr((scenario_key, self._accelerator, view, arm_keys, index))
            for index, name in enumerate(arms)
        }

    def _make_rankings_key(self, model: TrainedCloudModel) -> str:
        """Return a key without the fleet, which affects initial rankings only through `model`."""
        model_hash = compute_entry_hash(model)
        return repr((self._make_scenario_key("cuped_days", "fleet"), model_hash))

    def _make_scenario_key(self, *excluded_settings: str, **excluded_fields: set[str]) -> str:
        """Return the scenario as JSON, without its arms and the excluded settings and fields."""
        settings = {"arms", *_ANALYSIS_SETTINGS, *excluded_settings}
        exclusions: dict[str, bool | set[str]] = {
            **dict.fromkeys(settings, True),
            **excluded_fields,
        }
        return self._scenario.model_dump_json(exclude=exclusions)
