"""User-supplied latency measurements and device models, and latency by class of user."""

import numpy as np
import onnx
import pytest
from onnx import helper
from typer.testing import CliRunner

import cygnet
from cygnet.cli import app
from cygnet.plugins import CustomReranker
from scenarios.loader import load_scenario

SINGLE_REQUEST_SCENARIO = {
    "replicates": 1,
    "days": 1,
    "cuped_days": 0,
    "users": {"count": 40_000},
    "arms": {"a": {"cloud": "default"}},
    "behaviour": {"leave_after_click": 1, "leave_after_no_click": 1},
    "serving": {"timeout_ms": 60_000},
    "fleet": {"batch_ms": 0, "row_ms": 0},
    "engine": {"window_minutes": 480},
}
# A bimodal distribution, in which every eighth round trip takes 200 ms longer.
RTT_SAMPLES_MS = np.random.default_rng(0).gamma(2, 30, 20_000)
RTT_SAMPLES_MS[::8] += 200


@pytest.mark.parametrize(
    ("network_class", "expected_ms"),
    [
        ({"p50_ms": 40, "p95_ms": 90, "p99_ms": 260}, [40, 90, 260]),
        ({"samples": "rtt.csv"}, np.quantile(RTT_SAMPLES_MS, [0.5, 0.95, 0.99])),
    ],
)
def test_latencies_have_the_measured_percentiles(network_class, expected_ms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("rtt.csv", RTT_SAMPLES_MS, header="rtt_ms", comments="")
    changes = {"network.classes": {"all": network_class}}
    run = cygnet.run(SINGLE_REQUEST_SCENARIO, changes, workers=1)
    serving = run.report.arms["a"].true_service
    assert [serving.p50_ms, serving.p95_ms, serving.p99_ms] == pytest.approx(expected_ms, rel=0.03)
    session_ms = run.sessions.query("view == 'truth'")["wait_ms"].quantile([0.5, 0.95, 0.99])
    assert session_ms.tolist() == pytest.approx(expected_ms, rel=0.05)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network.classes": {"a": {"p50_ms": 90, "p95_ms": 40, "p99_ms": 99}}}, "p50_ms ≤ p95_ms"),
        ({"network.classes": {"a": {"p50_ms": 90}}}, "all three percentiles"),
        ({"network.classes.wifi.p99_ms": 90}, "needs one of"),
        ({"network.classes": {"a": {"samples": "missing.txt"}}}, "cannot be read"),
        ({"fleet.max_p99_ms_by_class": {"wify": 100}}, "no class 'wify'. Did you mean 'wifi'"),
        ({"fleet.service_ms": {1: 9, 8: 5}}, "times that never fall"),
        ({"arms.swan.fleet.gpus": 2}, "share one fleet"),
        ({"arms.swan.serving.pagesize": 2}, "page_size"),
        ({"order_value": 1, "behaviour.order_rate": 0}, "has no orders"),
    ],
)
def test_invalid_measurement_is_rejected(changes, message):
    with pytest.raises(cygnet.InputError, match=message):
        load_scenario("quick", changes)


def write_unary_model(path, operator, input_name="cloud_scores"):
    """Write an ONNX model that applies `operator` to one input, and return an arm that uses it."""
    model_input, model_output = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["B", "C"])
        for name in (input_name, "out")
    )
    node = helper.make_node(operator, [input_name], ["out"])
    graph = helper.make_graph([node], "unary", [model_input], [model_output])
    opsets = [helper.make_opsetid("", 18)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return {"policy": "device", "device": f"onnx:{path}"}


class NegatingReranker(CustomReranker):
    def score(self, phone):
        return -phone.cloud_scores


def test_onnx_file_and_equivalent_plugin_give_the_same_lift(small_run, tmp_path):
    options = {"out": tmp_path, "workers": 1}
    model_path = tmp_path / "neg.onnx"
    arms = {
        "built-in": {"policy": "device"},
        "file": write_unary_model(model_path, "Neg"),
        "plugin": {"policy": "device", "device": "plugin:neg"},
    }
    run = cygnet.replay(small_run, {"arms": arms}, plugins={"neg": NegatingReranker()}, **options)
    file_arm, plugin_arm = run.report.treatment_arms.values()
    assert file_arm.true_lift == plugin_arm.true_lift
    assert file_arm.true_lift.high < -0.01
    export = cygnet.export(run, "file", **options)
    assert (export.path / "reranker.onnx").read_bytes() == model_path.read_bytes()

    write_unary_model(model_path, "Identity")
    with pytest.raises(cygnet.InputError, match=r"neg\.onnx: has changed"):
        cygnet.export(run, "file", **options)
    assert cygnet.export(run, "built-in", **options).path.exists()


def test_sweep_export_is_rejected_after_its_onnx_file_changes(small_run, tmp_path):
    options = {"out": tmp_path, "workers": 1}
    model_path = tmp_path / "model.onnx"
    # At ε = 1, two GPUs are overloaded, so the sweep recommends policy `device`.
    changes = {
        "arms": {"file": write_unary_model(model_path, "Identity")},
        "fleet.gpus": 2,
        "users.count": 300,
        "days": 1,
    }
    sweep = cygnet.sweep(small_run.scenario, changes, epsilons=[1], policies=["random"], **options)
    export = cygnet.export(sweep.path, **options)
    assert (export.path / "reranker.onnx").read_bytes() == model_path.read_bytes()

    write_unary_model(model_path, "Neg")
    with pytest.raises(cygnet.InputError, match=r"model\.onnx: has changed"):
        cygnet.export(sweep.path, **options)
    assert list((tmp_path / "exports").iterdir()) == [export.path]


@pytest.mark.parametrize(
    ("input_name", "message"),
    [("pixels", "takes pixels. A device model takes any of"), ("feedback", "should turn float32")],
)
def test_onnx_model_with_invalid_inputs_is_rejected(input_name, message, small_run, tmp_path):
    arm = write_unary_model(tmp_path / "model.onnx", "Neg", input_name)
    with pytest.raises(cygnet.InputError, match=message):
        cygnet.replay(small_run, {"arms": {"a": arm}}, out=tmp_path)


def test_device_kb_sets_the_fp32_size_and_int8_is_smaller(small_run, tmp_path):
    options = {"out": tmp_path, "workers": 1}
    arms = {
        precision: {"policy": "device", "device_kb": 300, "precision": precision}
        for precision in ("fp32", "int8")
    }
    run = cygnet.replay(small_run, {"arms": arms, "users.count": 100}, **options)
    size_kb = {
        arm: (cygnet.export(run, arm, **options).path / "reranker.onnx").stat().st_size / 1000
        for arm in arms
    }
    assert size_kb["fp32"] == pytest.approx(300, rel=0.05)
    assert size_kb["int8"] < size_kb["fp32"] / 2.5


def test_paced_avoids_refreshes_where_latency_costs_more_than_they_gain(paced_run, tmp_path):
    network_classes = {
        "fast": {"share": 0.7, "latency_ms": 20},
        "slow": {"share": 0.3, "latency_ms": 2_500},
    }
    changes = {
        "arms": {"device": {"policy": "device"}, "paced": {"policy": "paced", "epsilon": 0.5}},
        "network.classes": network_classes,
        "serving.timeout_ms": 8_000,
        "behaviour.patience_s": 5,
    }
    run = cygnet.replay(paced_run, changes, out=tmp_path, workers=1)
    table = run.who_waits().table.set_index("group")
    assert table["refresh_rate"]["slow"] < 0.02 < 0.3 < table["refresh_rate"]["fast"]
    assert table["p99_ms"]["fast"] < 200 < 2_500 < table["p99_ms"]["slow"]
    assert set(table["by"]) == {"network", "phone", "hour_of_day"}
    assert "network: slow" in CliRunner().invoke(app, ["show", str(run.path), "--waits"]).stdout
