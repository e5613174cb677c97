"""Training of a cloud model, and its export to ONNX."""

import math
from dataclasses import dataclass

import safetensors.torch
import torch

from cloud.click_network import ClickNetwork
from cloud.export import export_to_onnx
from cloud.features import CloudInputs, FeatureSizes, LabelledExamples, build_page_examples
from cloud.runtime import FileCache
from cloud.scene_graph import SceneFeatures, SceneFeatureStore, SceneGraph
from cloud.trained_model import CLOCK_BY_ACCELERATOR, Accelerator, ModelConfig, TrainedCloudModel
from cloud.training_loop import fit_model, make_deterministic
from scenarios.models import RankerSettings
from sim.observations import Catalog, Log

_BATCH_ROWS_PER_ROOT = 1.85
_LEARNING_RATE = 0.015
# For each input, its dynamic axes after the request axis, and their lengths during tracing.
_DYNAMIC_AXES = {
    "item": {"candidates": 7},
    "session_match": {"candidates": 7},
    "scene_bins": {"binned_attributes": 2},
}


@dataclass(frozen=True)
class TrainingDataset:
    """Labelled examples, with the catalog and scene features that a model needs to embed them."""

    catalog: Catalog
    scene_graph: SceneGraph
    scene_features: SceneFeatures  # Indexed by scene id.
    examples: LabelledExamples

    @classmethod
    def from_log(cls, catalog: Catalog, log: Log, settings: RankerSettings) -> TrainingDataset:
        """Fit a scene graph to `log`, and encode each of its pages as an example."""
        graph = SceneGraph.from_log(catalog, log, settings.swan)
        features = SceneFeatureStore(graph, catalog, settings.swan).features
        return cls(catalog, graph, features, build_page_examples(log, catalog, features))

    def build_model_config(self, settings: RankerSettings, accelerator: Accelerator) -> ModelConfig:
        """Return the configuration of a model whose input sizes match this dataset."""
        inputs = self.examples.inputs
        sizes = FeatureSizes(
            item_count=len(self.catalog.category),
            category_count=self.catalog.categories,
            item_attribute_count=self.catalog.attributes.shape[1],
            scene_count=len(self.scene_graph.training_scene_ids),
            scene_attribute_count=inputs.scene_attributes.shape[1],
            binned_attribute_count=inputs.scene_bins.shape[1],
            user_feature_count=inputs.user.shape[1],
            match_feature_count=inputs.session_match.shape[2],
        )
        return ModelConfig(
            cloud=settings, sizes=sizes, page_size=inputs.item.shape[1], accelerator=accelerator
        )


def compute_batch_row_count(examples: LabelledExamples) -> int:
    """Return the number of candidates in a training batch: 1,850 for a million in all.

    It grows with the square root of their number, so that a small dataset still gets many steps.
    """
    return math.ceil(_BATCH_ROWS_PER_ROOT * math.sqrt(examples.inputs.item.size))


def train_cloud_model(
    settings: RankerSettings,
    dataset: TrainingDataset,
    epoch_count: int,
    seed: int,
    accelerator: Accelerator = "cpu",
    file_cache: FileCache | None = None,
) -> TrainedCloudModel:
    """Train a model on `dataset`, and return its weights and its ONNX export."""
    config = dataset.build_model_config(settings, accelerator)
    clock = CLOCK_BY_ACCELERATOR[accelerator]
    start_s = clock()
    network = train_network(config, dataset, epoch_count, seed).cpu()
    training_s = clock() - start_s
    return TrainedCloudModel(
        config_json=config.model_dump_json().encode(),
        weights=safetensors.torch.save(network.state_dict()),
        onnx=export_network(network, config, dataset.examples, file_cache),
        scene_graph=dataset.scene_graph,
        parameter_count=sum(parameter.numel() for parameter in network.parameters()),
        training_s=training_s,
    )


def train_network(
    config: ModelConfig, dataset: TrainingDataset, epoch_count: int, seed: int
) -> ClickNetwork:
    """Return a network that is trained on `dataset`.

    All architectures use the same features, batch size, optimizer and number of steps.
    """
    catalog = dataset.catalog
    examples = dataset.examples
    with make_deterministic(seed, config.accelerator):
        network = ClickNetwork(config)
        scene_ids = dataset.scene_graph.training_scene_ids
        network.model.embeddings.fill_lookup_tables(
            catalog.category, catalog.attributes, dataset.scene_features.scene_attributes[scene_ids]
        )
        base_rates = torch.tensor(examples.labels.sum(axis=(1, 2)) / examples.impression_mask.sum())
        network.base_logits.data[: len(base_rates), 0, 0] = base_rates.logit(eps=1e-4)
        loss_function = network.to(config.accelerator).build_loss_function(examples)
        fit_model(
            network,
            loss_function,
            row_count=len(examples.impression_mask),
            epoch_count=epoch_count,
            batch_size=math.ceil(compute_batch_row_count(examples) / config.page_size),
            learning_rate=_LEARNING_RATE,
            on_progress=network.model.set_training_progress,
        )
    return network


def export_network(
    network: ClickNetwork,
    config: ModelConfig,
    examples: LabelledExamples,
    file_cache: FileCache | None = None,
) -> bytes:
    """Return `network` as a serialized ONNX model. `examples` supplies only shapes and dtypes."""
    example_inputs = {}
    dynamic_axes = []
    for name, column in zip(CloudInputs._fields, examples.inputs, strict=True):
        axis_lengths = {"requests": 3} | _DYNAMIC_AXES.get(name, {})
        shape = (*axis_lengths.values(), *column.shape[len(axis_lengths) :])
        example_inputs[name] = torch.from_numpy(column[:0]).new_zeros(shape)
        dynamic_axes.append(list(axis_lengths))
    output_count = len(network(*example_inputs.values()))
    output_names = ["scores", "selected"][:output_count]
    # Table lengths do not affect the graph, so models from different worlds share a trace.
    layer_sizes = config.sizes._replace(
        item_count=0, category_count=0, scene_count=0, binned_attribute_count=0
    )
    model = export_to_onnx(
        network, example_inputs, dynamic_axes, output_names, (config.cloud, layer_sizes), file_cache
    )
    return bytes(model.SerializeToString())
