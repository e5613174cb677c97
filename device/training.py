"""Training of the re-ranker on the warm-up log, for one cloud ranker."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cloud.export import export_to_onnx
from cloud.runtime import FileCache
from cloud.training_loop import PageLoss, fit_model, make_deterministic
from device.features import HISTORY_LENGTH, RerankerInputs, encode_feedback
from device.inference import TrainedDeviceModel
from device.network import ItemTower, RerankerNetwork
from device.quantization import quantize_model
from sim.arrays import NO_ITEM
from sim.observations import Catalog, Log
from sim.protocols import Ranker
from sim.randomness import KeyedRng

_BATCH_PAGE_COUNT = 256
_LEARNING_RATE = 0.012
_REFRESHED_SHARE = 0.4  # The share of examples whose ranking is from a random earlier page.
_CALIBRATION_PAGE_COUNT = 2_048
_DYNAMIC_AXES = RerankerInputs(
    cache_vectors=("sessions", "cache"),
    cloud_scores=("sessions", "cache"),
    history_vectors=("sessions", "history"),
    feedback=("sessions", "history"),
)


class _PageExamples(NamedTuple):
    """Training examples, with one row for each page."""

    items: Tensor
    cloud_scores: Tensor
    history_items: Tensor
    feedback: Tensor
    clicked: Tensor

    def encode_rows(self, row_indices: Tensor, tower: ItemTower) -> RerankerInputs[Tensor]:
        return RerankerInputs(
            cache_vectors=tower(self.items[row_indices]),
            cloud_scores=self.cloud_scores[row_indices],
            history_vectors=tower(self.history_items[row_indices]),
            feedback=self.feedback[row_indices],
        )


def train_device_model(
    cloud_ranker: Ranker,
    catalog: Catalog,
    log: Log,
    epoch_count: int,
    seed: int,
    kilobytes: int | None = None,
    file_cache: FileCache | None = None,
) -> TrainedDeviceModel:
    """Train a re-ranker on `log` to correct a cloud ranker's scores, and export and quantize it.

    `kilobytes` is the approximate size of the float32 model. None selects the smallest model.
    """
    for scene in np.unique(log.scene):
        cloud_ranker.open_scene(int(scene), catalog.stock(scene))
    examples = _build_page_examples(cloud_ranker, log, seed)
    with make_deterministic(seed):
        tower = ItemTower(catalog)
        network = RerankerNetwork(tower.vector_size, kilobytes)
        _fit_reranker(tower, network, examples, epoch_count)
        tower.requires_grad_(False)
        item_vectors = tower(torch.arange(len(catalog.category) + 1))
        sample_indices = torch.randint(len(examples.items), (_CALIBRATION_PAGE_COUNT,))
        sample = examples.encode_rows(sample_indices, tower)._asdict()
        # Tracing needs only shapes: 3 sessions, with 5 cache slots and 5 impressions each.
        example_inputs = {name: column[:3, [0] * 5] for name, column in sample.items()}
        fp32_model = export_to_onnx(
            network,
            example_inputs,
            _DYNAMIC_AXES,
            output_names=["scores"],
            architecture_key=(tower.vector_size, kilobytes),
            file_cache=file_cache,
        )
    int8 = quantize_model(fp32_model, {name: column.numpy() for name, column in sample.items()})
    return TrainedDeviceModel(int8, fp32_model.SerializeToString(), item_vectors.numpy())


def _fit_reranker(
    tower: ItemTower, network: RerankerNetwork, examples: _PageExamples, epoch_count: int
) -> None:
    """Train `tower` and `network` jointly to predict the clicks of `examples`."""
    page_count, page_size = examples.items.shape
    page_loss = PageLoss(page_size)
    impression_mask = (examples.items != NO_ITEM).float()
    base_rate = examples.clicked.sum() / impression_mask.sum()
    network.bias.data = base_rate.logit(eps=1e-4) - examples.cloud_scores.mean()

    def compute_loss(row_indices: Tensor) -> Tensor:
        logits = network(*examples.encode_rows(row_indices, tower))
        loss: Tensor = page_loss(
            logits, examples.clicked[row_indices], impression_mask[row_indices]
        )
        return loss

    fit_model(
        nn.ModuleList([tower, network, page_loss]),
        compute_loss,
        page_count,
        epoch_count,
        _BATCH_PAGE_COUNT,
        _LEARNING_RATE,
        weight_decay=0.01,
    )


def _build_page_examples(cloud_ranker: Ranker, log: Log, seed: int) -> _PageExamples:
    """Return each page after the first as a cache, scored by a ranking from an earlier page.

    Some of those rankings use part of the session's history, as after a re-fresh. The re-ranker
    thus learns not to double-count a click that the cloud's scores already reflect.
    """
    page_columns = []
    for page in range(1, log.pages):
        log = log.filter_by_page_shown(page)
        slots = log.get_page_slice(page)
        rng = KeyedRng.from_seed(seed, "cache age", log.user, log.session, page)
        is_refreshed = rng.derive("refreshed").sample_uniform() < _REFRESHED_SHARE
        ranking_pages = np.where(is_refreshed, rng.derive("when").sample_integers(page), 0)
        items = log.items[:, slots]
        cloud_scores = np.zeros(items.shape, np.float32)
        for ranking_page in np.unique(ranking_pages):
            row_mask = ranking_pages == ranking_page
            request = log[row_mask].build_request(ranking_page, items[row_mask])
            cloud_scores[row_mask] = cloud_ranker.score(request)

        history = log.get_history(slots.start)
        padding = [(0, 0), (max(HISTORY_LENGTH - slots.start, 0), 0)]
        history_items = np.pad(history.items[:, -HISTORY_LENGTH:], padding, constant_values=NO_ITEM)
        feedback = encode_feedback(history, ranking_pages * log.page_size)
        feedback = np.pad(feedback, [*padding, (0, 0)])
        clicked = log.clicked[:, slots].astype(np.float32)
        page_columns.append((items, cloud_scores, history_items, feedback, clicked))
    columns = map(np.concatenate, zip(*page_columns, strict=True))
    return _PageExamples._make(map(torch.from_numpy, columns))
