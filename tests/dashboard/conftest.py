"""Fixtures for the browser tests: a run store, a dashboard that serves it, and browser pages."""

import os
import shutil

import pytest
from browsing import CHROMIUM_PATH, launch_chromium, serve_dashboard
from playwright.sync_api import expect

TIMEOUT_MS = 90_000
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def store(small_run, tmp_path_factory):
    """Return a run store with a copy of `small_run` named "small"."""
    directory = tmp_path_factory.mktemp("store")
    shutil.copytree(small_run.path, directory / "small")
    return directory


@pytest.fixture(scope="module")
def browser_and_url(store):
    if not CHROMIUM_PATH and not os.environ.get("CI"):
        pytest.skip("`chromium` is not on the PATH")
    assert CHROMIUM_PATH, "CI must run the browser tests, but `chromium` is not on the PATH"
    with serve_dashboard(store) as url, launch_chromium() as browser:
        yield browser, url


@pytest.fixture
def open_page(browser_and_url):
    """Return a function that opens a page with its own cookies, as a separate client.

    On teardown, assert that no page shows an exception or sent a request to another server.
    """
    browser, base_url = browser_and_url
    pages = []
    requested_urls = []

    def open_new_page(width=1280):
        page = browser.new_page(base_url=base_url, viewport={"width": width, "height": 900})
        pages.append(page)
        page.set_default_timeout(TIMEOUT_MS)
        # A BROWSER_SLOWDOWN above 1 throttles the browser's CPU, which exposes race conditions.
        throttling = {"rate": float(os.environ.get("BROWSER_SLOWDOWN", 1))}
        page.context.new_cdp_session(page).send("Emulation.setCPUThrottlingRate", throttling)
        page.on("request", lambda request: requested_urls.append(request.url))
        return page

    yield open_new_page
    for page in pages:
        expect(page.get_by_test_id("stException")).to_have_count(0, timeout=1)
        page.close()
    assert all(url.startswith((base_url, "data:", "blob:")) for url in requested_urls)


@pytest.fixture
def page(open_page):
    return open_page()
