"""The `cygnet` command, run as a subprocess."""

import json

import pytest

import cygnet

SLOW_PACKAGES = {"altair", "numba", "onnxruntime", "pandas", "pyarrow", "scipy", "torch"}


def test_scenario_with_only_arms_gives_the_documented_json(run_cli, tmp_path):
    (tmp_path / "my.yaml").write_text("arms: {a: {cloud: random}, b: {cloud: default}}")
    process = run_cli(
        "run", "my.yaml", "--json", "--set", "users.count=500", "--seed", 3, "--workers=2"
    )
    report = json.loads(process.stdout)
    assert report["control"] == "a"
    assert report["warnings"] == []
    assert report["replicates"] == 3
    assert cygnet.open_run(tmp_path / report["run"]).scenario.seed == 3

    arm = report["arms"]["b"]
    interval_keys = {"value", "low", "high"}
    assert {"users", "impressions", "clicks", "ctr", "epsilon", "decisions"} <= set(arm)
    assert {"refreshes", "cloud_requests"} <= set(arm)
    assert interval_keys | {"p"} <= set(arm["lift"])
    assert interval_keys <= set(arm["true_lift"])
    assert interval_keys | {"raw"} <= set(arm["gini"]) & set(arm["true_gini"])
    scene = report["scenes"][0]
    assert {"scene", "arm", "cold", "impressions", "ctr"} <= set(scene)
    assert {"lift", "true_lift", "exposure_gini"} <= set(scene)

    provisional_text = "Provisional, from 1 of 3 replicates:\nb against a: CTR +"
    earlier_progress, later_progress = process.stderr.split(provisional_text)
    assert "Replicate 1 of 3: Simulating the test" in earlier_progress
    assert "Replicate 1" not in later_progress

    replayed_report = json.loads(run_cli("replay", report["run"], "--json").stdout)
    assert replayed_report["run"] != report["run"]
    assert replayed_report["arms"] == report["arms"]


def test_edited_init_file_runs_and_is_never_overwritten(run_cli, tmp_path, small_run):
    assert run_cli("init", "edited").returncode == 0
    path = tmp_path / "edited.yaml"
    text = path.read_text("utf-8")
    text = text.replace("count: 10000", "count: 200").replace("days: 7", "days: 1")
    training = small_run.scenario.training
    for key, value in training.model_dump().items():
        default = type(training).model_fields[key].default
        text = text.replace(f"{key}: {default}\n", f"{key}: {value}\n")
    path.write_text(text, "utf-8")

    arms = json.loads(run_cli("run", path, "--replicates=1", "--json").stdout)["arms"]
    arm_names = ("ple", "attributes", "swan", "device", "meta")
    assert sum(arms[name]["users"] for name in arm_names) == 200
    assert run_cli("init", "edited").returncode == 2
    assert path.read_text("utf-8") == text


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("arms: {a: {clod: swan}}", "Did you mean 'cloud'?"),
        ("arms: {a: {policy: meta, epsilon: 1.5}}", "arms.a.epsilon"),
        ("arms: {a: {cloud: gpt}}", "Choose from: swan, ple"),
        ("arms:\n  a: {}\n  a: {}", "duplicate name 'a'"),
        ("arms: {a: [", "not valid YAML"),
        (None, "no such file"),
    ],
)
def test_invalid_scenario_exits_with_2_before_any_work(text, expected_message, run_cli, tmp_path):
    if text:
        (tmp_path / "my.yaml").write_text(text)
    process = run_cli("run", "my.yaml")
    assert process.returncode == 2
    assert process.stdout == ""
    (message,) = process.stderr.splitlines()
    assert "my.yaml" in message
    assert expected_message in message
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("arguments", "exit_code"), [(["--help"], 0), (["run", "quick", "--set=dais=1"], 2)]
)
def test_help_and_invalid_scenario_import_no_slow_package(arguments, exit_code, run_cli):
    process = run_cli(*arguments, python_flags=["-X", "importtime"])
    assert process.returncode == exit_code
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in modules
    assert not modules & SLOW_PACKAGES
