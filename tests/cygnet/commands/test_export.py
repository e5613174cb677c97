"""Export bundles, checked with ONNX Runtime alone and by simulating their files."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import cygnet

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


def read_document(directory, name):
    return json.loads((directory / f"{name}.json").read_bytes())


def drop_descriptions(input_specs):
    """Reduce each `meaning` to whether it is present. Its wording is not part of the format."""
    return {
        model: [spec | {"meaning": bool(spec["meaning"])} for spec in specs]
        for model, specs in input_specs.items()
    }


def collect_key_paths(node, prefix=""):
    """Return the dotted path of every key in parsed JSON. List indices are omitted."""
    paths = set()
    if isinstance(node, dict):
        for key, child in node.items():
            paths |= {prefix + key} | collect_key_paths(child, f"{prefix}{key}.")
    elif isinstance(node, list):
        for child in node:
            paths |= collect_key_paths(child, prefix)
    return paths


@pytest.fixture(scope="module")
def meta_run(small_run, tmp_path_factory):
    """Return a run of policy `meta`, with enough training data that it reliably re-freshes."""
    changes = {"arms": {"meta": {"policy": "meta"}}, "training.randomized_users": 12_000}
    return cygnet.replay(small_run, changes, out=tmp_path_factory.mktemp("runs"), workers=1)


@pytest.mark.parametrize(("arm", "run_fixture"), [("meta", "meta_run"), ("paced", "paced_run")])
def test_onnxruntime_alone_reproduces_the_exported_decisions(arm, run_fixture, request, tmp_path):
    run = request.getfixturevalue(run_fixture)
    export = cygnet.export(run, arm, out=tmp_path, workers=1)
    policy = read_document(export.path, "policy")
    input_specs = read_document(export.path, "inputs")
    test_vectors = read_document(export.path, "test_vectors")
    stored_bundle = STORED_DIRECTORY / f"format-{policy['format']}" / "exports" / "paced"
    stored_policy = read_document(stored_bundle, "policy")
    stored_specs = read_document(stored_bundle, "inputs")
    assert drop_descriptions(input_specs) == drop_descriptions(stored_specs)
    assert policy.keys() == stored_policy.keys()
    assert collect_key_paths(policy["simulated"]) == collect_key_paths(stored_policy["simulated"])
    sessions = {
        model: onnxruntime.InferenceSession(export.path / f"{model}.onnx") for model in input_specs
    }

    def verify_scores(model, test_vector):
        """Run `model`, assert that it gives the expected scores, and return them."""
        inputs = {
            spec["name"]: np.array(test_vector[model]["inputs"][spec["name"]], np.float32)
            for spec in input_specs[model]
        }
        (scores,) = sessions[model].run(None, inputs)
        assert scores == pytest.approx(np.array(test_vector[model]["scores"]), abs=1e-6)
        return scores[0]

    for test_vector in test_vectors:
        if "reranker" in test_vector:
            cached_count = len(test_vector["phone"]["cached_categories"])
            assert len(verify_scores("reranker", test_vector)) == cached_count
        cloud, device, refresh = verify_scores("controller", test_vector)
        requests_refresh = refresh - max(cloud, device) > policy["threshold"]
        assert test_vector["decision"] == (2 if requests_refresh else int(device > cloud))
    assert len(test_vectors) >= 8
    assert {test_vector["decision"] for test_vector in test_vectors} == {0, 1, 2}
    assert 0.05 < policy["simulated"]["refresh_rate"] <= policy["quota"]["epsilon"] == 0.1

    changes = {f"arms.{arm}.bundle": export.path}
    bundle_run = cygnet.replay(run, changes, out=tmp_path, workers=1)
    bundle_refresh_rate = bundle_run.report.arms[arm].true_service.refresh_rate
    assert export.simulated.service == run.report.arms[arm].true_service
    assert bundle_refresh_rate == pytest.approx(export.simulated.refresh_rate, abs=0.002)
    opsets = onnx.load(export.path / "reranker.onnx").opset_import
    assert {opset.version for opset in opsets} == {18}


def test_missing_estimate_in_policy_json_has_a_reason_and_no_code(small_run, tmp_path):
    changes = {"arms": {"phone": {"policy": "device"}}, "users.count": 5, "days": 1}
    run = cygnet.replay(small_run, changes, out=tmp_path, workers=1)
    export = cygnet.export(run, "phone", out=tmp_path, workers=1)
    groups = read_document(export.path, "policy")["simulated"]["waits"]
    missing_gains = [group["gain"] for group in groups if group["gain"]["value"] is None]
    assert missing_gains
    for gain in missing_gains:
        assert gain["reason"]
        assert gain.keys().isdisjoint({"reason_code", "reason_values"})


def test_recommended_bundle_meets_limits_that_a_fixed_threshold_exceeds(paced_run, tmp_path):
    changes = {"fleet.gpus": 4, "fleet.max_p99_ms": 150, "users.count": 3_000, "days": 1}
    options = {"out": tmp_path, "workers": 1}
    sweep = cygnet.sweep(paced_run.scenario, changes, epsilons=[0.5], **options)
    (recommended_point,) = sweep.report.points
    export = cygnet.export(sweep.path, **options)
    paced_arm = {"policy": "paced", "epsilon": 0.5}
    arms = {
        "device": {"policy": "device"},
        "bundle": paced_arm | {"bundle": export.path},
        "fixed": paced_arm | {"price": export.threshold},
    }
    results = cygnet.run(sweep.scenario, {"arms": arms}, **options).report.arms
    assert export.simulated == recommended_point
    assert results["bundle"].true_service.meets_p99_limit is True
    assert results["fixed"].true_service.meets_p99_limit is False
    bundle_gain = results["bundle"].true_clicks_lift.value
    assert bundle_gain == pytest.approx(recommended_point.gain.value, rel=0.05)

    for mismatch, message in (
        ({"arms.bundle.epsilon": 0.2}, "holds policy paced at epsilon 0.5"),
        ({"serving.timeout_ms": 200}, "exported for timeout_ms 800"),
        ({"replicates": 2}, "replicates=1"),
        ({"arms.bundle.bundle": tmp_path}, "is not a complete export"),
    ):
        with pytest.raises(cygnet.InputError, match=message):
            cygnet.run(sweep.scenario, {"arms": arms} | mismatch, **options)
    with pytest.raises(cygnet.InputError, match="no best fleet"):
        cygnet.export(sweep, best_fleet=True, **options)


@pytest.mark.parametrize(
    ("arm", "message"), [("mta", "Did you mean"), ("ple", "cannot be exported")]
)
def test_unknown_or_unexportable_arm_is_rejected(arm, message, small_run, tmp_path):
    with pytest.raises(cygnet.InputError, match=message) as exception_info:
        cygnet.export(small_run, arm, out=tmp_path)
    assert exception_info.value.parameter == "arm"
