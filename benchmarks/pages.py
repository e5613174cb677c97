"""Measure the dashboard's latency in Chromium, on `launch` and on ten times its users and scenes.

Usage: python benchmarks/pages.py [STORE]

Runs and sweeps that STORE already has are reused.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import print_machine_info, print_table
from playwright.sync_api import Browser, Locator, Page

import cygnet
from cygnet.store.lookup import SWEEPS_DIRECTORY, list_run_directories
from cygnet.tuning.response_curve import find_curve
from scenarios.loader import ScenarioSource

sys.path.append(str(Path(__file__).parents[1] / "tests" / "dashboard"))
from browsing import expect_text, get_textbox, launch_chromium, serve_dashboard

TIMEOUT_S = 90
LARGE_SCENARIO = {
    "name": "large",
    "replicates": 1,
    "users": {"count": 100_000},
    "scenes": {"per_day": 93},
    "arms": {
        f"arm {index + 1}": {"cloud": ranker}
        for index, ranker in enumerate(["default", "oracle", "random"] * 4)
    },
}
FINAL_TEXT_BY_PAGE = {
    "Scenes": "All scenes",
    "Budget": "Each badge is an item",
    "Models": "These checks are of the models",
    "New run": "Download the YAML",
    "Results": "All metrics",
}
"""The text that each page renders last."""
BUDGET_POLICIES = ("paced", "meta")
VALUES_BY_BUDGET_INPUT = {
    "GPUs": ("5", "6", "7", "9", "11"),
    "Daily users": ("2000000", "4000000", "2500000", "5000000", "3500000"),
    "p99 limit (ms)": ("140", "150", "170", "200", "160"),
    "Order value": ("1", "2", "0.5", "3", "0.1"),
    "GPU price an hour": ("2", "3", "4", "5", "6"),
}
# It returns the milliseconds from the next key press until a figure has changed and none is stale.
# A new value may change no figure, so it returns infinity after 5 s, and medians are reported.
TIMER_SCRIPT = """() => { window.latency = new Promise(resolve => {
    const selector = ".st-key-decision, [data-testid=stMetric], [data-testid=stCaptionContainer]";
    const read = () => [...document.querySelectorAll(selector)].map(n => n.textContent).join();
    const before = read();
    let start;
    setTimeout(() => { clearInterval(poll); resolve(Infinity); }, 5000);
    document.addEventListener("keydown", () => start = performance.now(), {capture: true});
    const poll = setInterval(() => {
        const isIdle = document.querySelector("[data-test-script-state=notRunning]");
        if (start && isIdle && read() != before) {
            clearInterval(poll);
            resolve(performance.now() - start);
        }
    }, 10);
}); }"""


def measure_latencies(action: Callable[[], object], *locators: Locator) -> list[float]:
    """Call `action`, and return the seconds until each of `locators` is on the page.

    This polls, because Playwright's waiting backs off to intervals of half a second.
    """
    latencies_s = []
    start_time = time.perf_counter()
    action()
    for locator in locators:
        while not locator.count():
            elapsed_s = time.perf_counter() - start_time
            if elapsed_s >= TIMEOUT_S:
                raise TimeoutError(f"{locator} did not appear within {TIMEOUT_S} s.")
            time.sleep(0.01 + elapsed_s / 50)  # The interval grows, because polling uses a core.
        latencies_s.append(time.perf_counter() - start_time)
    return latencies_s


def open_page(browser: Browser) -> Page:
    return browser.new_page(viewport={"width": 1280, "height": 900})


def measure_navigation(page: Page, base_url: str, run_name: str) -> dict[str, float]:
    """Return the seconds to open a run, to select another metric and to switch to each page."""
    table_s, charts_s = measure_latencies(
        partial(page.goto, f"{base_url}/?run={run_name}"),
        page.locator("table.lifts"),
        page.locator(".vega-embed .marks"),
    )
    latencies_s = {"First page: verdicts and arms": table_s, "First page: charts too": charts_s}

    page.get_by_role("combobox", name="Metric").click()
    (latencies_s["Another metric"],) = measure_latencies(
        page.get_by_role("option", name="Order rate").click, page.get_by_text("Order rate against")
    )
    for page_name, final_text in FINAL_TEXT_BY_PAGE.items():
        link = page.get_by_role("link", name=page_name)
        if not link.count():
            continue
        (latencies_s[f"Switch to {page_name}"],) = measure_latencies(
            partial(link.dispatch_event, "click"), page.get_by_text(final_text)
        )
        time.sleep(1)
    return latencies_s


def measure_key_press(page: Page, widget: Locator, key: str) -> float:
    """Return the seconds from pressing `key` until the page has rendered all its new figures."""
    time.sleep(1)
    page.evaluate(TIMER_SCRIPT)
    widget.press(key)
    return float(page.evaluate("window.latency")) / 1000


def measure_budget_inputs(
    page: Page, base_url: str, run_name: str, policy: str
) -> dict[str, float]:
    """Return the median latency of each input of the Budget page, over five new values."""
    page.goto(f"{base_url}/budget?run={run_name}&policy={policy}")
    expect_text(page, FINAL_TEXT_BY_PAGE["Budget"])
    slider = page.get_by_role("slider")
    latencies_s = {"ε": [measure_key_press(page, slider, "ArrowRight") for _ in range(5)]}
    for label, values in VALUES_BY_BUDGET_INPUT.items():
        latencies_s[label] = []
        for value in values:
            get_textbox(page, label).fill(value)
            latencies_s[label].append(measure_key_press(page, get_textbox(page, label), "Enter"))
    return {
        f"Budget for `{policy}`: {label}": statistics.median(values)
        for label, values in latencies_s.items()
    }


def get_or_create_run(scenario: ScenarioSource, name: str, store: Path) -> cygnet.Run:
    """Return a run in `store` whose directory starts with `name`, or else simulate `scenario`."""
    paths = [path for path in list_run_directories(store) if path.name.startswith(name)]
    return cygnet.open_run(paths[0]) if paths else cygnet.run(scenario, out=store)


def main(store: Path) -> None:
    os.environ["CYGNET_CACHE_ROLLOUTS"] = "1"
    launch_run = get_or_create_run("launch", "launch", store)
    assert launch_run.scenario is not None
    for policy in BUDGET_POLICIES:
        if not find_curve(launch_run.scenario, policy, store / SWEEPS_DIRECTORY):
            cygnet.sweep(launch_run.scenario, policies=[policy], out=store)
    large_run = get_or_create_run(LARGE_SCENARIO, "large", store)

    with launch_chromium() as browser:
        with serve_dashboard(store) as base_url:
            page = open_page(browser)
            launch_latencies_s = measure_navigation(page, base_url, launch_run.path.name)
            for policy in BUDGET_POLICIES:
                run_name = launch_run.path.name
                launch_latencies_s |= measure_budget_inputs(page, base_url, run_name, policy)
        with serve_dashboard(store, "--read-only") as base_url:
            large_latencies_s = measure_navigation(
                open_page(browser), base_url, large_run.path.name
            )

    print_machine_info()
    rows = [
        (
            action,
            f"{latency_s:.2f} s",
            f"{large_latencies_s[action]:.2f} s" if action in large_latencies_s else "",
        )
        for action, latency_s in launch_latencies_s.items()
    ]
    large_label = f"100,000 users, {len(large_run.calendar):,} scenes, 12 arms"
    print_table(("Action", "`launch`", large_label), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else temporary_directory))
