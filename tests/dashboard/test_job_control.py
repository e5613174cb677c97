"""Browser tests of jobs: each client sees only its own, and they survive a reload."""

import re
import shlex
import shutil
import zipfile

import numpy as np
import pandas as pd
from browsing import (
    click_button,
    download_file,
    expect_text,
    fill_textbox,
    get_textbox,
    read_decision_text,
    select_option,
    upload_file,
    wait_until_idle,
)
from playwright.sync_api import expect
from typer.testing import CliRunner

import cygnet
from cygnet.cli import app
from cygnet.display import formatting

SCENARIO_TEMPLATE = (
    "name: {}\ndays: 2\nusers: {{count: {}}}\narms: {{a: {{cloud: random}}, b: {{cloud: default}}}}"
)


def start_run(page, name, user_count):
    page.goto("/new")
    expect_text(page, "Download the YAML")
    upload_file(page, "scenario.yaml", SCENARIO_TEMPLATE.format(name, user_count))
    expect(get_textbox(page, "Name")).to_have_value(name)
    wait_until_idle(page)
    click_button(page, "Run")


def test_clients_queue_cancel_and_reload_jobs_independently(open_page, store):
    slow_page, fast_page, idle_page = (open_page() for _ in range(3))
    idle_page.goto("/new")
    expect_text(idle_page, "Download the YAML")
    fill_textbox(idle_page, "Name", "my draft")
    start_run(slow_page, "cancelled", 1_000_000)
    expect(slow_page.get_by_text("Simulating the test").first).to_be_visible()
    start_run(fast_page, "reloaded", 2_000)
    expect(fast_page.get_by_text("Waiting for 1 earlier job")).to_be_visible()
    for page in (fast_page, slow_page):
        page.reload()
        expect(page.get_by_role("button", name="Cancel")).to_have_count(1)
    expect(idle_page.get_by_role("button", name="Cancel")).to_have_count(0)

    click_button(slow_page, "Cancel")
    expect(fast_page.get_by_role("heading", name="reloaded").first).to_be_visible()
    expect(fast_page.get_by_role("button", name="Cancel")).to_have_count(0)
    (path,) = store.glob("reloaded-*")
    lift = cygnet.open_run(path).report.arms["b"].true_lift
    expect(fast_page.locator("table.lifts")).to_contain_text(formatting.format_lift(lift))
    expect(fast_page).to_have_url(re.compile(f"run={path.name}"))
    idle_page.wait_for_timeout(1_500)
    for page, name in ((idle_page, "my draft"), (slow_page, "cancelled")):
        expect(get_textbox(page, "Name")).to_have_value(name, timeout=1_000)
    assert not list(store.glob("cancelled-*"))


def test_calibration_maps_calendar_columns_and_survives_a_reload(page):
    rng = np.random.default_rng(0)
    row_count = 6_000
    log = pd.DataFrame(
        {
            "user": rng.integers(300, size=row_count),
            "scene": rng.choice(["x", "y"], row_count),
            "time": 1_803_859_200 + rng.integers(6 * 86_400, size=row_count),
            "click": rng.random(row_count) < 0.1,
        }
    )
    page.goto("/new?task=traffic")
    expect_text(page, "Upload a log")
    upload_file(page, "march.csv", log.to_csv(index=False))
    expect_text(page, "Upload a calendar")
    upload_file(
        page, "april.csv", "Campaign,From,Until\nEaster,2027-04-01,2027-04-02", uploader_index=1
    )
    expect_text(page, "Choose the column for")
    page.get_by_role("combobox", name="Scene", exact=True).last.click()
    page.get_by_role("option", name="Campaign").click()
    wait_until_idle(page)
    select_option(page, "Start", "From")
    select_option(page, "End", "Until")
    click_button(page, "Fit")
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    page.reload()
    expect_text(page, "Theme assumed")
    click_button(page, "Dismiss")
    page.reload()
    assert "Easter" in download_file(page, "Download the YAML").path().read_text("utf-8")
    expect(page.get_by_text("with earlier options")).to_have_count(0)


def test_recommendation_is_estimated_and_then_matches_its_command(page, store):
    page.goto("/budget?run=small&policy=random&gpus=5")
    expect(page.get_by_text("Simulating the response curve").first).to_be_visible()
    page.reload()
    expect(page.get_by_text("not yet confirmed").first).to_be_visible()
    expect_text(page, "cygnet sweep")
    recommendation = read_decision_text(page)
    command = shlex.split(page.locator("code").first.inner_text())[1:]
    output = CliRunner().invoke(app, [*command, f"--out={store}", "--workers=1"]).stdout
    assert recommendation.strip() in " ".join(output.split())
    assert "on 5 GPUs" in output
    expect_text(page, "service times are defaults")

    page.get_by_role("slider").press("ArrowRight")
    expect(page).to_have_url(re.compile("epsilon=0.11(&|$)"))
    expect_text(page, "Estimated from the response curve")
    (estimate,) = cygnet.open_sweep("dashboard", store).estimate(epsilons=[0.11]).points
    expect(page.get_by_test_id("stMetric").nth(1)).to_contain_text(f"{estimate.refresh_rate:.1%}")
    assert read_decision_text(page) == recommendation

    fill_textbox(page, "GPUs", "1")  # An overloaded point has no estimate, so it is simulated.
    expect(page.get_by_text("Simulated in full").first).to_be_visible()
    expect_text(page, "Exceeds the limits")


def test_deleted_export_is_recreated_and_downloads(page, store):
    page.goto("/budget?run=small&policy=meta")
    expect(page.get_by_text("Simulating the response curve").first).to_be_visible()
    click_button(page, "Cancel")
    expect_text(page, "was cancelled")
    click_button(page, "Export meta at ε = 0.1")
    expect_text(page, "is done")
    shutil.rmtree(store / "exports")
    page.reload()
    expect(page.get_by_text("no longer exists").first).to_be_visible()
    click_button(page, "Try again")
    archive = zipfile.ZipFile(download_file(page, "Download the export").path())
    assert b'"epsilon": 0.1' in archive.read("policy.json")
