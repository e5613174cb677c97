"""Online fine-tuning of a cloud model during the experiment, on the logs of its arm."""

import copy
import math

import numpy as np
import torch

from cloud.click_network import ClickNetwork
from cloud.features import build_page_examples, encode_request
from cloud.scene_graph import UNKNOWN_SCENE, SceneFeatureStore
from cloud.trained_model import TrainedCloudModel
from cloud.training_loop import make_deterministic, run_training_step
from scenarios.models import OnlineUpdateSettings
from sim.arrays import NO_ITEM, Floats, Ints
from sim.observations import Catalog, Log, Request
from sim.protocols import Ranker

_BATCH_ROW_COUNT = 1_152
_LEARNING_RATE = 3e-4
# A new scene's embedding starts at zero and the scene is online for only days, so it learns faster.
_SCENE_LEARNING_RATE = 3e-2
_MIN_PAGE_COUNT = 50  # With fewer pages, the data is deferred to the next update.
_MAX_CHECKPOINT_COUNT = 8


class OnlineRanker(Ranker):
    """A learned ranker that is fine-tuned at fixed intervals.

    Model version n is trained on the sessions that ended in the first n intervals. The requests
    of a cohort have different timestamps, so the version is selected for each request.
    """

    def __init__(
        self, trained: TrainedCloudModel, catalog: Catalog, updates: OnlineUpdateSettings, seed: int
    ) -> None:
        assert updates.every_minutes is not None
        self._interval_s = 60 * updates.every_minutes
        self._delay_s = 60 * updates.delay_minutes
        self._catalog = catalog
        self._seed = seed
        self._accelerator = trained.config.accelerator
        self._scene_store = SceneFeatureStore(
            trained.scene_graph, catalog, trained.config.cloud.swan
        )
        self._new_scene_offset = len(trained.scene_graph.training_scene_ids) + 1
        self._network = ClickNetwork.load(trained)
        self._network.model.embeddings.add_scene_rows(len(catalog.pool))
        self._optimizer = _create_optimizer(self._network)
        self._checkpoints = {0: copy.deepcopy(self._network)}
        self._latest_version = 0
        self._pending_logs: list[tuple[Log, Floats]] = []

    def open_scene(self, scene: int, items: Ints) -> None:
        """Compute the features of `scene`, and assign it an embedding row if it has none."""
        self._scene_store.add_scene(scene, items)
        scene_rows = self._scene_store.features.scene
        if scene_rows[scene] == UNKNOWN_SCENE:
            scene_rows[scene] = self._new_scene_offset + scene

    def observe(self, log: Log, end_s: Floats) -> None:
        """Queue the sessions of `log`, which ended at the times `end_s`, for fine-tuning."""
        self._pending_logs.append((log, end_s))

    def score(self, request: Request) -> Floats:
        """Return click logits from the model version that is deployed at each request's time."""
        inputs = encode_request(request, self._catalog, self._scene_store.features)
        versions = np.maximum((request.time_s - self._delay_s) // self._interval_s, 0).astype(int)
        scores = np.empty(inputs.item.shape, np.float32)
        for version in np.unique(versions).tolist():
            if version > self._latest_version:
                self._train_version(version)
            checkpoint = self._checkpoints[max(key for key in self._checkpoints if key <= version)]
            row_mask = versions == version
            scores[row_mask] = checkpoint.score([inputs.select_rows(row_mask)])
        return scores

    def _train_version(self, version: int) -> None:
        """Train for one epoch on the pending sessions that ended in time for `version`."""
        self._latest_version = version
        if not self._pending_logs:
            return
        logs, end_times_s = zip(*self._pending_logs, strict=True)
        log = Log.concatenate(logs)
        end_s = np.concatenate(end_times_s)
        has_ended = end_s <= version * self._interval_s
        page_count = int(np.sum(log.items[has_ended, :: log.page_size] != NO_ITEM))
        if page_count < _MIN_PAGE_COUNT:
            return
        self._pending_logs = [(log[~has_ended], end_s[~has_ended])]
        with make_deterministic((self._seed + version) % 2**63, self._accelerator):
            examples = build_page_examples(
                log[has_ended], self._catalog, self._scene_store.features
            )
            loss_function = self._network.train().build_loss_function(examples)
            step_count = math.ceil(page_count * log.page_size / _BATCH_ROW_COUNT)
            permutation = torch.randperm(page_count).to(self._accelerator)
            for row_indices in permutation.tensor_split(step_count):
                run_training_step(self._optimizer, loss_function, row_indices)
        self._optimizer.zero_grad()
        self._checkpoints[version] = copy.deepcopy(self._network.eval())
        if len(self._checkpoints) > _MAX_CHECKPOINT_COUNT:
            # Version 0 is never evicted, so that every request has a checkpoint.
            del self._checkpoints[min(key for key in self._checkpoints if key > 0)]


def _create_optimizer(network: ClickNetwork) -> torch.optim.Optimizer:
    """Return an optimizer for all parameters of `network` except the position bias.

    In logs of the model's own rankings, position is confounded with item quality.
    """
    scene_embeddings = network.model.embeddings.scene_id.weight
    other_parameters = [
        parameter
        for parameter in (network.base_logits, *network.model.parameters())
        if parameter is not scene_embeddings
    ]
    optimizer = torch.optim.Adam(other_parameters, _LEARNING_RATE, fused=True)
    optimizer.add_param_group({"params": [scene_embeddings], "lr": _SCENE_LEARNING_RATE})
    return optimizer
