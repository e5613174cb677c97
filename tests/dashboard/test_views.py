"""Browser tests of the view: the page, its URL, its downloads and the CLI show the same figures."""

import re
import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest
from browsing import (
    click_button,
    download_file,
    expect_text,
    fill_textbox,
    read_decision_text,
    select_option,
)
from playwright.sync_api import expect
from typer.testing import CliRunner

import cygnet
from cygnet.cli import app
from cygnet.display import formatting
from cygnet.display.text.runs import format_metric_label
from cygnet.results.breakdowns import Breakdown
from cygnet.stats.missing_reasons import MissingReason

METRICS = ["clicks_per_user", "orders_per_user", "order_rate", "wait", "ctr"]
SEGMENTS = [{}, {"network": "wifi"}, {"phone": "mid-range"}]


def select_view(page, report, metric, baseline, segment, use_cuped):
    select_option(page, "Metric", format_metric_label(report.plan, metric))
    select_option(page, "Baseline", report.arms[baseline].label)
    for column, value in segment.items():
        select_option(page, "Users", f"{column}: {value}")
    if not use_cuped:
        page.get_by_text("CUPED", exact=True).click()
        expect_text(page, "without CUPED")


def run_show_command(run_path, metric, baseline, segment, use_cuped):
    """Return the breakdown that `cygnet show --json` prints for a view."""
    flags = [f"--metric={metric}", f"--control={baseline}"]
    flags.append("--cuped" if use_cuped else "--no-cuped")
    flags += [f"--segment={column}={value}" for column, value in segment.items()]
    output = CliRunner().invoke(app, ["show", str(run_path), *flags, "--json"]).stdout
    return Breakdown.model_validate_json(output)


@pytest.mark.parametrize("seed", range(10))
def test_random_view_agrees_across_page_url_downloads_and_cli(seed, open_page, small_run, store):
    rng = np.random.default_rng(seed)
    metric = str(rng.choice(METRICS))
    baseline, arm = map(str, rng.choice(list(small_run.report.arms), 2, replace=False))
    segment = SEGMENTS[seed % 3]
    use_cuped = bool(seed % 2)
    page = open_page()
    page.goto("/results?run=small")
    expect_text(page, "All metrics")
    select_view(page, small_run.report, metric, baseline, segment, use_cuped)

    (expected,) = run_show_command(store / "small", metric, baseline, segment, use_cuped).arms[arm]
    lifts = [formatting.format_lift(lift) for lift in (expected.decision_lift, expected.true_lift)]
    assert (expected.cuped_lift.reason_code == MissingReason.NO_PRE_PERIOD) == (not use_cuped)

    linked_page = open_page()
    linked_page.goto(page.url)
    for checked_page, lift in product((page, linked_page), lifts):
        expect(checked_page.locator("table.lifts")).to_contain_text(lift)

    decision = read_decision_text(page)
    html_download = download_file(page, "Report")
    csv_download = download_file(page, "Download CSV")
    for download, part in product((html_download, csv_download), (metric, baseline, *segment)):
        assert part in download.suggested_filename
    row = pd.read_csv(csv_download.path()).set_index("arm").loc[arm]
    assert row["true_lift"] == pytest.approx(expected.true_lift.value)
    assert row["cuped_lift" if use_cuped else "lift"] == pytest.approx(expected.decision_lift.value)
    linked_page.set_content(html_download.path().read_text("utf-8"))
    for lift in lifts:
        expect(linked_page.locator("table.lifts")).to_contain_text(lift)
    expect(linked_page.locator("body")).to_contain_text(decision)


def test_view_persists_across_pages_and_runs(page, small_run, store):
    log = pd.DataFrame({"arm": ["a", "b"] * 50, "click": [0, 1, 1, 0] * 25})
    cygnet.analyze(log, "a", out=store)
    page.goto("/?run=small&metric=order_rate&control=device")
    expect_text(page, "Order rate against SwAN + phone")
    page.get_by_role("link", name="Scenes").click()
    expect_text(page, "Lift in each scene")
    lift = small_run.against("device").report.arms["meta"].metrics["order_rate"].true_lift
    expect(page.get_by_test_id("stMetric").first).to_contain_text(f"{lift.value:+.2%}")
    page.go_back()
    expect_text(page, "All metrics")
    select_option(page, "Compare with", "log-")
    expect_text(page, "That run does not have the metric order_rate")
    select_option(page, "Run", "log-")
    expect_text(page, "This run does not have the metric")
    select_option(page, "Run", "small")
    expect_text(page, "Order rate against SwAN + phone")


def test_run_is_renamed_and_deleted(page, store, small_run):
    shutil.copytree(small_run.path, store / "duplicate")
    page.goto("/?run=duplicate")
    expect_text(page, "All metrics")
    click_button(page, "Edit")
    fill_textbox(page, "New name", "Spring *sale*")
    click_button(page, "Rename")
    expect(page.get_by_role("heading", name="Spring *sale*")).to_be_visible()
    assert "Spring *sale*" in cygnet.open_run(store / "duplicate").against("swan").to_html()
    page.reload()
    expect_text(page, "All metrics")
    click_button(page, "Edit")
    page.get_by_text("I want to delete").click()
    click_button(page, "Delete")
    expect(page).not_to_have_url(re.compile("duplicate"))
    assert not (store / "duplicate").exists()
    assert (store / "small").exists()


def test_lifts_fit_in_a_narrow_viewport(open_page):
    page = open_page(width=380)
    page.goto("/?run=small")
    expect_text(page, "All metrics")
    figures = page.locator("table.lifts .figure")
    expect(figures).to_have_count(8)
    boxes = [figure.bounding_box() for figure in figures.all()]
    assert max(box["x"] + box["width"] for box in boxes) <= 380


def test_scenes_page_selects_a_scene_animates_and_downloads_its_table(page, small_run):
    scene_name = small_run.calendar["scene"][1]
    scene = small_run.scenes.set_index(["arm", "scene"]).loc["meta", scene_name]
    page.goto("/scenes?run=small")
    expect_text(page, "All scenes")
    select_option(page, "Scene", scene_name)
    expect_text(page, f"A warm scene. {scene['impressions']:,} impressions")
    expect_text(page, "Users for whom it is open")

    click_button(page, "Play")
    expect(page.get_by_text(re.compile(r"Day \d, \d[2-9]:00")).first).to_be_visible()
    click_button(page, "Pause")
    expect_text(page, "Hours into the test")
    table = pd.read_csv(download_file(page, "Download CSV").path())
    assert table["impressions"].sum() == small_run.report.arms["meta"].impressions
