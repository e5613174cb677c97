"""Compare SwAN with torch-rechub's MMOE on one core: the time to reach an AUC, and scoring speed.

Both have the same number of experts and layer widths, and read the same log of `launch`.

Usage:
    pip install --no-deps --target .peers/rechub torch-rechub==0.9.0 tqdm
    PYTHONPATH=.peers/rechub python benchmarks/rechub.py
"""

import math
import time
import timeit
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from common import print_machine_info, print_table
from scipy.stats import mannwhitneyu
from torch_rechub.basic.features import DenseFeature, SparseFeature
from torch_rechub.models.multi_task import MMOE

from cloud.click_network import ClickNetwork
from cloud.features import LabelledExamples, build_page_examples
from cloud.models.blocks import EXPERT_WIDTHS, ID_EMBEDDING_SIZE, TOWER_WIDTHS
from cloud.scene_graph import SceneFeatureStore
from cloud.scoring import LearnedRanker
from cloud.training import TrainingDataset, train_cloud_model, train_network
from cloud.training_loop import make_deterministic
from cygnet.pipeline.pretest import simulate_warmup
from scenarios.loader import load_scenario
from scenarios.models import RankerSettings
from sim.clock import Period
from sim.observations import Catalog
from sim.world import World

type Inputs = dict[str, torch.Tensor]


class MmoeSettings(NamedTuple):
    """The settings of one training. AdamW's learning rate decays linearly."""

    epoch_count: int
    batch_size: int
    learning_rate: float


MMOE_GRID = [
    MmoeSettings(1, 1_024, 0.006),
    MmoeSettings(1, 2_048, 0.005),
    MmoeSettings(1, 2_048, 0.015),
    MmoeSettings(1, 4_096, 0.015),
    MmoeSettings(2, 2_048, 0.006),
    MmoeSettings(2, 4_096, 0.015),
]
SWAN_DATA_SHARES = (0.25, 0.5, 0.75, 1.0)
SCORING_BATCH_SIZES = (512, 1_024, 2_048, 4_096, 8_192)
SETTINGS = RankerSettings(name="swan")
EXPERT_COUNT = SETTINGS.swan.adaptive_experts + SETTINGS.swan.shared_experts
TEST_USER_COUNT = 2_000


def compute_auc(scores: np.ndarray, examples: LabelledExamples) -> float:
    scores, is_clicked = scores.ravel(), examples.labels[0].ravel()
    statistic = mannwhitneyu(scores[is_clicked], scores[~is_clicked]).statistic
    return float(statistic / is_clicked.sum() / (~is_clicked).sum())


def build_mmoe_inputs(examples: LabelledExamples, catalog: Catalog) -> Inputs:
    """Return one row for each impression. One dense tensor is the MMOE's fastest input."""
    inputs = examples.inputs
    items = inputs.item.ravel() - 1
    repeat_for_page = partial(np.repeat, repeats=inputs.item.shape[1], axis=0)
    dense_blocks = [
        repeat_for_page(inputs.user),
        repeat_for_page(inputs.scene_attributes),
        catalog.attributes[items],
        inputs.session_match.reshape(len(items), -1),
    ]
    columns = {
        "item": items,
        "category": catalog.category[items],
        "scene": repeat_for_page(inputs.scene),
        "dense": np.hstack(dense_blocks),
    }
    return {name: torch.from_numpy(column) for name, column in columns.items()}


def train_mmoe(inputs: Inputs, labels: torch.Tensor, settings: MmoeSettings) -> torch.nn.Module:
    features = [
        SparseFeature(name, int(inputs[name].max()) + 100, ID_EMBEDDING_SIZE)
        for name in ("item", "category", "scene")
    ]
    features.append(DenseFeature("dense", inputs["dense"].shape[1]))
    expert_options = {"dims": list(EXPERT_WIDTHS)}
    tower_options = [{"dims": list(TOWER_WIDTHS)}]
    model = MMOE(features, ["classification"], EXPERT_COUNT, expert_options, tower_options)
    optimizer = torch.optim.AdamW(
        model.parameters(), settings.learning_rate, weight_decay=0.2, fused=True
    )
    step_count = settings.epoch_count * math.ceil(len(labels) / settings.batch_size)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, step_count)
    for _ in range(settings.epoch_count):
        for rows in torch.randperm(len(labels)).split(settings.batch_size):
            optimizer.zero_grad()
            predictions = model({name: column[rows] for name, column in inputs.items()})
            torch.nn.functional.binary_cross_entropy(predictions, labels[rows]).backward()
            optimizer.step()
            schedule.step()
    return model.eval()


def measure_cpu_time[Result](function: Callable[[], Result]) -> tuple[Result, float]:
    start_time = time.process_time()
    return function(), time.process_time() - start_time


def measure_rate(score: Callable[[], object], row_count: int) -> float:
    """Return the rows per second in the fastest of seven calls."""
    return row_count / min(timeit.repeat(score, number=1, repeat=7))


def train_swan(dataset: TrainingDataset, data_share: float) -> ClickNetwork:
    """Train for one epoch on a random share of the pages."""
    examples = dataset.examples
    mask = np.random.default_rng(0).random(len(examples.inputs.item)) < data_share
    sample = LabelledExamples(examples.inputs.select_rows(mask), examples.labels[:, mask])
    config = dataset.build_model_config(SETTINGS, "cpu")
    return train_network(config, replace(dataset, examples=sample), epoch_count=1, seed=0)


def main() -> None:
    scenario = load_scenario("launch", seed=1_001)
    world = World.build(scenario)
    catalog = world.catalog
    warmup = Period.create_warmup(scenario)
    log = simulate_warmup(world, warmup, np.arange(warmup.user_count)).log
    dataset = TrainingDataset.from_log(catalog, log, SETTINGS)
    test_period = Period.create_experiment(scenario)
    test_log = simulate_warmup(world, test_period, np.arange(TEST_USER_COUNT)).log
    scene_store = SceneFeatureStore(dataset.scene_graph, catalog, SETTINGS.swan)
    for scene in np.unique(test_log.scene):
        scene_store.add_scene(int(scene), catalog.stock(scene))
    test_examples = build_page_examples(test_log, catalog, scene_store.features)

    rows = []
    train_swan(dataset, 0.02)  # The first training in a process also loads the kernels.
    for share in SWAN_DATA_SHARES:
        network, time_s = measure_cpu_time(partial(train_swan, dataset, share))
        auc = compute_auc(network.score([test_examples.inputs]), test_examples)
        rows.append((f"SwAN, {share:.0%} of an epoch", f"{time_s:.1f}", f"{auc:.4f}"))
    inputs = build_mmoe_inputs(dataset.examples, catalog)
    test_inputs = build_mmoe_inputs(test_examples, catalog)
    labels = torch.from_numpy(dataset.examples.labels[0].reshape(-1, 1)).float()
    with make_deterministic(0):
        for settings in MMOE_GRID:
            mmoe, time_s = measure_cpu_time(partial(train_mmoe, inputs, labels, settings))
            with torch.inference_mode():
                auc = compute_auc(mmoe(test_inputs).numpy(), test_examples)
            rows.append((f"MMOE, {settings}", f"{time_s:.1f}", f"{auc:.4f}"))
        with torch.inference_mode():
            mmoe_rate = max(
                measure_rate(
                    partial(mmoe, {name: column[:size] for name, column in inputs.items()}), size
                )
                for size in SCORING_BATCH_SIZES
            )

    ranker = LearnedRanker(train_cloud_model(SETTINGS, dataset, 1, 0), catalog)
    sessions = log.filter_by_page_shown(1)[:2_000]
    candidates = catalog.pool[sessions.scene, : scenario.candidate_count]
    request = sessions.build_request(1, candidates)
    swan_rate = measure_rate(partial(ranker.score, request), candidates.size)
    print_machine_info()
    print_table(("Training", "CPU-seconds", "AUC on the test period"), rows)
    print(f"Scored rows per second: SwAN {swan_rate:,.0f}, MMOE {mmoe_rate:,.0f}")


if __name__ == "__main__":
    main()
