"""Tests of SwAN against the equations of its paper."""

import itertools

import numpy as np
import pytest
import torch

from cloud.click_network import ClickNetwork
from cloud.features import CloudInputs
from cloud.models import swan
from cloud.models.blocks import FactoredLinear
from cloud.scene_graph import BIN_COUNT
from cloud.training import TrainingDataset
from cloud.training_loop import make_deterministic
from scenarios.models import RankerSettings


@pytest.fixture(scope="module")
def dataset(world, log):
    return TrainingDataset.from_log(world.catalog, log, RankerSettings(name="swan"))


@pytest.fixture(scope="module")
def inputs(dataset):
    sample = dataset.examples.inputs.select_rows(np.s_[::2500])
    return CloudInputs._make(map(torch.from_numpy, sample))


@pytest.fixture
def build_model(dataset):
    """Return a function that builds an untrained SwAN model from `swan` settings."""

    def build_perturbed_model(**settings):
        config = dataset.build_model_config(RankerSettings(name="swan", swan=settings), "cpu")
        scene_ids = dataset.scene_graph.training_scene_ids
        with make_deterministic(0):
            model = ClickNetwork(config).model
            model.embeddings.fill_lookup_tables(
                dataset.catalog.category,
                dataset.catalog.attributes,
                dataset.scene_features.scene_attributes[scene_ids],
            )
            # The noise ensures that every parameter has a measurable effect on the output.
            for parameter in model.parameters():
                parameter.data += 0.1 * torch.randn_like(parameter)
        return model.eval()

    return build_perturbed_model


@pytest.fixture
def model(build_model):
    return build_model()


def apply_factored_layer(layer, features):
    weight = torch.cat([layer.candidate.weight, layer.request.weight], dim=1)
    return weight @ features + layer.request.bias


def apply_stacked_layer(layer, stack_index, features):
    return layer.weight[stack_index] @ features + layer.bias[stack_index, :, 0]


def compute_reference_probability(model, inputs, row, slot):
    """Evaluate Eq. 1 to 12 for one candidate, with a loop for each sum and an unfactored E_in.

    The variables are named after the paper's symbols.
    """
    embedded = model.embeddings(inputs)
    e_u = embedded.user[row]
    e_t = embedded.scene[row]
    e_o = embedded.candidates[row, slot]
    neighbours = inputs.neighbours[row]
    e_s = [model.embeddings.embed_training_scenes(scene) for scene in neighbours]
    s_hat = [model.attention.scorer(torch.cat([e_u, e_t, e_t - e_i, e_t * e_i])) for e_i in e_s]
    s = torch.cat(s_hat).exp() / torch.cat(s_hat).exp().sum()
    vec_san = sum(s_i * e_i for s_i, e_i in zip(s, e_s, strict=True))

    bins = inputs.scene_bins[row]
    tables = model.cross_scene.table.weight.view(-1, len(bins), BIN_COUNT, len(e_t))
    e_cfr = 0
    for s_i, scene in zip(s, neighbours, strict=True):
        embeddings = [tables[scene, feature, bin_index] for feature, bin_index in enumerate(bins)]
        e_cfr = e_cfr + s_i * sum(embeddings) / len(bins)
    e_in = torch.cat([e_o, e_u, vec_san, e_t + e_cfr])

    probability = torch.sigmoid(model.selector.probability(torch.cat([e_u, vec_san])))
    threshold = torch.sigmoid(model.selector.threshold(vec_san))
    selection = 1 / (1 + torch.exp(-(probability - threshold) / model.selector.temperature))

    gates = apply_factored_layer(model.gate, e_in).softmax(dim=0)
    expert_inputs = apply_factored_layer(model.experts.input_layer, e_in).split(32)
    e_final = 0
    for index, hidden in enumerate(expert_inputs):
        output = apply_stacked_layer(model.experts.output_layer, index, hidden.relu()).relu()
        is_adaptive = index < 10
        e_final = e_final + gates[index] * (selection[index] if is_adaptive else 1) * output

    input_layer, _, hidden_layer, _, output_layer = model.tower
    hidden = apply_stacked_layer(input_layer, 0, e_final).relu()
    hidden = apply_stacked_layer(hidden_layer, 0, hidden).relu()
    return torch.sigmoid(apply_stacked_layer(output_layer, 0, hidden))


@pytest.mark.parametrize("progress", [0.0, 0.5, 1.0])
def test_factored_model_matches_the_reference_implementation(progress, model, inputs):
    model.set_training_progress(progress)
    with torch.no_grad():
        actual = model(inputs).logits[0].sigmoid()
        for row, slot in np.ndindex(*actual.shape):
            expected = compute_reference_probability(model, inputs, row, slot).item()
            assert actual[row, slot].item() == pytest.approx(expected, abs=1e-5)
    assert actual.std() > 0.003


def test_temperature_anneals_from_one_to_tau(model):
    model.set_training_progress(0)
    assert model.selector.temperature == 1
    model.set_training_progress(1)
    assert model.selector.temperature.item() == pytest.approx(0.001)


def test_cosine_loss_matches_equation_9():
    experts = torch.randn(4, 5, 3, generator=torch.Generator().manual_seed(0)).relu()
    row_losses = sum(
        torch.cosine_similarity(left, right, dim=0).abs()
        for left, right in itertools.permutations(experts, 2)
    )
    expected = row_losses.mean().item()
    assert swan.compute_cosine_loss(experts).item() == pytest.approx(expected, rel=1e-4)


def test_variance_loss_matches_equation_14_per_row():
    assert swan.compute_variance_loss(torch.tensor([[0.0, 1.0], [1.0, 1.0]])) == (0.25 + 0) / 2


def test_variance_lowers_the_penalty_and_cosine_similarity_raises_it(build_model, inputs):
    assert build_model(beta=0).train()(inputs).penalty < 0
    assert build_model(gamma=0).train()(inputs).penalty > 0


def test_each_ablation_removes_its_component(build_model, inputs):
    shifted_inputs = inputs._replace(scene_bins=(inputs.scene_bins + 1) % BIN_COUNT)

    def is_sensitive_to_bins(model):
        return not torch.equal(model(inputs).logits, model(shifted_inputs).logits)

    assert is_sensitive_to_bins(build_model())
    assert not is_sensitive_to_bins(build_model(without="cfr"))
    assert build_model(without="aem")(inputs).expert_selection is None
    assert build_model(without=["cosine_loss", "variance_loss"]).train()(inputs).penalty == 0
    assert build_model(adaptive_experts=3, shared_experts=0)(inputs).expert_selection.shape[1] == 3


def test_every_parameter_has_a_gradient_at_the_start_of_training(model, inputs):
    model.train().set_training_progress(0)
    logits, penalty, _ = model(inputs)
    (logits.sum() + penalty).backward()
    zero_gradient_names = {
        name for name, parameter in model.named_parameters() if not parameter.grad.any()
    }
    assert zero_gradient_names <= {"attention.scorer.2.bias"}  # This bias cancels in the softmax.


def test_scores_are_finite_with_all_adaptive_experts_disabled(model, inputs):
    model.selector.threshold[-1].bias.data.fill_(100)
    logits, penalty, _ = model.train()(inputs)
    assert torch.isfinite(logits + penalty).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (4, 1), (4, 5)])
@pytest.mark.parametrize("is_training", [True, False])
def test_factored_layer_equals_a_linear_layer_on_concatenated_features(shape, is_training):
    layer = FactoredLinear(3, 2, 7).train(is_training)
    request = torch.randn(shape[0], 3)
    candidates = torch.randn(*shape, 2)
    features = torch.cat([request[:, None].expand(*shape, 3), candidates], dim=2).flatten(0, 1)
    weight = torch.cat([layer.request.weight, layer.candidate.weight], dim=1)
    expected = features @ weight.T + layer.request.bias
    torch.testing.assert_close(layer(request, candidates).T, expected)
