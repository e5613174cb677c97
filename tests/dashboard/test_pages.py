"""Tests of each page's content, with Streamlit's `AppTest` instead of a browser."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

import cygnet
from cygnet.display import formatting
from cygnet.display.progress import TOTAL_STAGE
from cygnet.execution.dashboard_server import READ_ONLY_ENV_VAR, STORE_ENV_VAR
from cygnet.execution.progress import discard_progress, list_active_runs, publish_status

DASHBOARD_DIRECTORY = Path(__file__).parents[2] / "dashboard"
PAGE_NAMES = ("results", "scenes", "budget", "models")


def build_page_script(page_name, run_name):
    return f"from dashboard.views import {page_name}; {page_name}.render_page({run_name!r})"


@pytest.fixture
def render_page(monkeypatch):
    """Return a function that renders one page of a run, in read-only mode."""

    def run_page_script(page_name, run):
        monkeypatch.setenv(STORE_ENV_VAR, str(run.path.parent))
        monkeypatch.setenv(READ_ONLY_ENV_VAR, "1")
        script = build_page_script(page_name, run.path.name)
        app = AppTest.from_string(script, default_timeout=60).run()
        assert not app.exception
        return app

    return run_page_script


def get_selectbox(app, label):
    return next(selectbox for selectbox in app.selectbox if selectbox.label == label)


def test_url_values_become_widget_defaults(render_page, small_run):
    """A browser that misses an update replies with the defaults, so those must hold the view."""
    app = render_page("budget", small_run)
    app.query_params.update(policy="meta", gpus="5", epsilon="0.3", cuped="False", metric="wait")
    app.run()
    policy_selectbox = get_selectbox(app, "Policy")
    metric_selectbox = get_selectbox(app, "Metric")
    cuped_toggle = next(toggle for toggle in app.toggle if toggle.label == "CUPED")
    assert policy_selectbox.options[policy_selectbox.proto.default] == "meta"
    latency_label = metric_selectbox.format_func("wait")
    assert metric_selectbox.options[metric_selectbox.proto.default] == latency_label
    assert app.text_input[0].proto.default == "5"
    assert app.slider[0].proto.default == [0.3]
    assert cuped_toggle.proto.default is False


def test_results_use_the_selected_metric_baseline_and_segment(render_page, small_run):
    app = render_page("results", small_run)
    selection = {"Metric": "order_rate", "Baseline": "device", "Users": "phone=low-end"}
    for label, value in selection.items():
        get_selectbox(app, label).select(value).run()
    arm = small_run.against("device").only("phone", "low-end").report.arms["meta"]
    expected = formatting.format_lift(arm.metrics["order_rate"].true_lift)
    assert expected in app.get("html")[0].proto.body


def test_long_run_name_does_not_duplicate_download_keys(render_page, small_run, tmp_path):
    run = cygnet.open_run(shutil.copytree(small_run.path, tmp_path / ("spring-sale-ranker" * 3)))
    app = render_page("results", run)
    assert not get_selectbox(app, "Metric").select("clicks_per_user").run().exception


def test_scenes_page_shows_the_full_rollout_and_the_split_test(render_page, small_run):
    app = render_page("scenes", small_run)
    arm = small_run.report.arms["meta"]
    assert app.metric[0].value == f"{arm.true_lift.value:+.2%}"
    assert app.metric[2].value == f"{arm.true_gini.raw:.2f}"
    get_selectbox(app, "View").select("split").run()
    assert app.metric[0].value == f"{arm.cuped_lift.value:+.2%}"
    assert app.dataframe[0].value["impressions"].sum() == arm.impressions


def test_stored_curve_answers_another_fleet_without_torch(render_page, small_run, tmp_path):
    run = cygnet.open_run(shutil.copytree(small_run.path, tmp_path / "run"))
    sweep = cygnet.sweep(run.scenario, policies=["random"], out=tmp_path)
    app = render_page("budget", run)
    get_selectbox(app, "Policy").select("random").run()
    assert sweep.recommended.reason.split(":")[0] in app.success[0].value.replace("\\", "")

    app.text_input[0].set_value("5").run().slider[0].set_value(0.22).run()
    (expected,) = sweep.estimate({"fleet.gpus": 5}, [0.22]).points
    assert app.metric[0].value == f"{expected.gain.value:+.2%}"
    assert app.metric[2].value == f"{expected.service.p99_ms:.0f}"
    assert any("Estimated from" in markdown.value for markdown in app.markdown)
    assert not app.success
    assert "not yet confirmed" in app.info[0].value

    app.slider[0].set_value(1.0).run()  # It overloads 5 GPUs.
    assert app.metric[0].value == formatting.MISSING_VALUE_TEXT
    assert any("too close to overload" in caption.value for caption in app.caption)

    statements = [build_page_script(page_name, "run") for page_name in PAGE_NAMES]
    script = "; ".join([*statements, "import sys", "sys.exit('torch' in sys.modules)"])
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_models_page_shows_stored_checks(render_page, small_run, tmp_path):
    run = cygnet.open_run(shutil.copytree(small_run.path, tmp_path / "run"))
    checks = cygnet.check_models(run, "auc", "precision")
    model_table, file_table = (table.value for table in render_page("models", run).dataframe)
    assert model_table["cold_auc"].tolist() == checks["auc"].table["cold_auc"].tolist()
    expected_ctr = run.report.arms["device"].metrics["ctr"].true_value
    assert file_table["ctr"][0] == pytest.approx(100 * expected_ctr)


@pytest.mark.parametrize("page_name", PAGE_NAMES)
def test_page_renders_an_empty_run_and_minimal_logs(page_name, render_page, tmp_path):
    empty_scenario = {
        "replicates": 1,
        "days": 1,
        "arms": {"a": {"cloud": "random"}, "b": {"cloud": "default"}},
        "scenes": {"evergreen": 0, "per_day": 0},
    }
    indices = np.arange(400)
    log = pd.DataFrame(
        {"arm": np.where(indices % 2, "a", "b"), "click": indices % 3 == 0, "scene": indices % 5}
    )
    runs = [
        cygnet.run(empty_scenario, out=tmp_path, workers=1),
        cygnet.analyze(log, "a", out=tmp_path),
        cygnet.analyze(log.assign(time=1.8e9 + 1000 * indices, user=indices), "a", out=tmp_path),
    ]
    for run in runs:
        assert not render_page(page_name, run).error


def test_external_run_shows_its_progress(tmp_path, monkeypatch):
    monkeypatch.setenv(STORE_ENV_VAR, str(tmp_path))
    with publish_status(tmp_path, "launch", "launch-0000") as status_file:
        report_progress = status_file.wrap_progress_callback(discard_progress)
        report_progress("Training", 1, 2)
        report_progress(TOTAL_STAGE, 3, 10)
        app = AppTest.from_file(DASHBOARD_DIRECTORY / "app.py", default_timeout=60).run()
    progress_bar = app.get("progress")[0].proto
    assert progress_bar.value == 30
    assert re.search(r"30% done, about \d+ s left · Training", progress_bar.text)
    assert not app.button
    assert app.run().button[0].label == "Run a first test"


def test_provisional_run_opens_on_every_page_under_its_final_name(tmp_path, monkeypatch):
    monkeypatch.setenv(STORE_ENV_VAR, str(tmp_path))
    scenario = {"days": 1, "replicates": 2, "users": {"count": 300}}
    scenario["arms"] = {"a": {"cloud": "random"}, "b": {"cloud": "default"}}
    apps = {}

    def render_all_pages(stage, completed_count, total_count):
        if stage.startswith("Replicate 2") and not apps:
            (status,) = list_active_runs(tmp_path)
            for page_name in PAGE_NAMES:
                script = build_page_script(page_name, status.run_name)
                apps[page_name] = AppTest.from_string(script, default_timeout=60).run()

    cygnet.run(scenario, out=tmp_path, workers=1, progress=render_all_pages)
    assert list(apps) == list(PAGE_NAMES)
    assert not any(app.exception or app.error or app.get("progress") for app in apps.values())
    assert not apps["results"].success
    assert "Only 1 of 2 replicates has finished" in apps["results"].info[0].value
    assert "Provisional" in str(apps["results"].markdown.values)
    assert "Provisional" not in str(apps["results"].run().markdown.values)
    assert not apps["results"].exception


def test_config_binds_to_loopback_and_disables_telemetry():
    config = tomllib.loads((DASHBOARD_DIRECTORY / ".streamlit" / "config.toml").read_text())
    assert config["server"]["address"] == "127.0.0.1"
    assert config["server"]["showEmailPrompt"] is False
    assert config["browser"]["gatherUsageStats"] is False
