"""`--fail-on` exits with code 3, after the result has been printed and stored."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import cygnet
from cygnet.cli import app

SMALL_RUN_FLAGS = ["--replicates=1", "--workers=1", "--set=days=1", "--set=cuped_days=0", "--json"]


def invoke_run(rankers, flags, store):
    """Run a small scenario that has one arm for each of `rankers`."""
    arms = json.dumps({f"arm {index}": {"cloud": ranker} for index, ranker in enumerate(rankers)})
    arguments = ["run", "quick", *SMALL_RUN_FLAGS, f"--set=arms={arms}", f"--out={store}", *flags]
    return CliRunner().invoke(app, arguments)


def invoke_analyze(log, flags, store):
    """Write `log` to log.csv in `store`, and analyze it with the control "old"."""
    path = store / "log.csv"
    log.to_csv(path, index=False)
    return CliRunner().invoke(
        app, ["analyze", str(path), "--control=old", f"--out={store}", *flags]
    )


@pytest.mark.parametrize(
    ("rankers", "flags", "expected_code"),
    [
        (["oracle", "random"], ["--fail-on=worse"], 3),
        (["oracle", "random"], ["--fail-on=worse", "--margin=90%"], 0),
        (["oracle", "random"], ["--fail-on=limits"], 0),
        (["random", "oracle"], ["--fail-on=worse,limits"], 0),
        (["random", "oracle"], ["--fail-on=limits", "--set=fleet.max_p99_ms=20"], 3),
    ],
)
def test_gate_sets_the_exit_code_of_a_simulation(rankers, flags, expected_code, tmp_path):
    result = invoke_run(rankers, flags, tmp_path)
    assert result.exit_code == expected_code
    assert ("Failed:" in result.stderr) == (expected_code != 0)
    assert json.loads(result.stdout)["arms"]
    assert list(tmp_path.glob("*/summary.json"))


@pytest.mark.parametrize(
    ("flags", "parameter", "message"),
    [
        (["--fail-on=wrose"], "checks", "Did you mean 'worse'"),
        (["--margin=1%"], "margin", "no effect without"),
        (["--fail-on=worse", "--margin=0.1"], "margin", "as a percentage"),
    ],
)
def test_invalid_gate_is_rejected_before_any_work(flags, parameter, message, tmp_path):
    error = invoke_run(["random"], flags, tmp_path).exception
    assert error.parameter == parameter
    assert message in str(error)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("revenue_ratio", "latency_ratio", "flags", "expected_code"),
    [
        (0.9993, 1, [], 0),  # The loss is significant, but within the margin.
        (0.9993, 1, ["--margin=0"], 3),
        (1.05, 1.02, [], 3),
        (1.05, 0.9, [], 0),
        (1.05, 0.9, ["--shares=old=0.9,new=0.1"], 3),  # The verdict is withheld.
    ],
)
def test_gate_sets_the_exit_code_of_a_real_test(
    revenue_ratio, latency_ratio, flags, expected_code, tmp_path
):
    revenues, latencies = np.random.default_rng(0).normal(100, 0.1, (2, 500))
    log = pd.DataFrame(
        {
            "user": range(1_000),
            "arm": np.repeat(["old", "new"], 500),
            "revenue": np.concatenate([revenues, revenue_ratio * revenues]),
            "latency": np.concatenate([latencies, latency_ratio * latencies]),
        }
    )
    gate_flags = ["--primary=revenue", "--guardrails=-latency", "--fail-on=worse"]
    assert invoke_analyze(log, [*gate_flags, *flags], tmp_path).exit_code == expected_code
    margin = 0 if "--margin=0" in flags else "0.5%"
    failures = cygnet.open_run("log", tmp_path).failures(margin=margin)
    assert bool(failures) == (expected_code != 0)


def test_limits_check_is_rejected_for_a_real_test():
    result = CliRunner().invoke(app, ["analyze", "log.csv", "--control=old", "--fail-on=limits"])
    assert "'limits' cannot be checked here" in str(result.exception)


@pytest.mark.parametrize(
    ("new_user_count", "flags"), [(0, []), (10, ["--shares=old=0.98,new=0.02"])]
)
def test_gate_fails_if_there_is_nothing_to_compare(new_user_count, flags, tmp_path):
    log = pd.DataFrame({"arm": ["old"] * 500 + ["new"] * new_user_count})
    log = log.assign(user=log.index, click=log.index % 2)
    result = invoke_analyze(log, [*flags, "--fail-on=worse"], tmp_path)
    assert result.exit_code == 3
    assert "nothing to compare" in result.stderr
