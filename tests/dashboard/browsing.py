"""Helpers that serve the dashboard and drive it with Chromium, for the tests and the benchmark."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
NO_GPU_FLAGS = ["--disable-gpu", "--disable-software-rasterizer"]  # Emulating a GPU is slow.


def is_port_open(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serve_dashboard(store, *options, program=(sys.executable, "-m", "cygnet")):
    """Run `cygnet dashboard` and yield its URL. On exit, assert that the server stops with it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [*program, "dashboard", f"--port={port}", f"--out={store}"]
    environment = os.environ | {"STREAMLIT_SERVER_HEADLESS": "true"}
    with subprocess.Popen([*command, *options], env=environment) as server:
        try:
            while not is_port_open(port) and server.poll() is None:
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
    assert not is_port_open(port)


@contextmanager
def launch_chromium():
    """Launch a headless Chromium, and yield Playwright's `Browser`."""
    with sync_playwright() as playwright:
        flags = [*OFFLINE_FLAGS, *NO_GPU_FLAGS]
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=flags)


def wait_until_idle(page):
    """Wait until the script has finished, and the page has no stale elements or placeholders."""
    page.wait_for_timeout(250)
    expect(page.locator("[data-test-script-state=notRunning]")).to_have_count(1)
    expect(page.locator("[data-stale=true], [data-testid=stSkeleton]")).to_have_count(0)


def expect_text(page, text):
    """Wait until `text` is visible and the page is idle."""
    expect(page.get_by_text(text).first).to_be_visible()
    wait_until_idle(page)


def click_button(page, name):
    """Click the first button whose accessible name ends with `name`. An icon's name precedes it."""
    page.get_by_role("button", name=re.compile(f"{name}$")).first.click()


def get_textbox(page, label):
    return page.get_by_role("textbox", name=label, exact=True).first


def fill_textbox(page, label, text):
    get_textbox(page, label).fill(text)
    get_textbox(page, label).blur()
    wait_until_idle(page)


def select_option(page, label, option):
    combobox = page.get_by_role("combobox", name=label, exact=True).first
    combobox.click()
    combobox.fill(option)
    page.get_by_role("option", name=option).first.click()
    wait_until_idle(page)


def upload_file(page, file_name, content, uploader_index=0):
    file = {"name": file_name, "mimeType": "text/plain", "buffer": content.encode()}
    page.locator("input[type=file]").nth(uploader_index).set_input_files(file)


def download_file(page, button_name):
    """Click a download button, and return Playwright's `Download`."""
    with page.expect_download() as download:
        click_button(page, button_name)
    return download.value


def read_decision_text(page):
    """Return the page's conclusion, without the word joiners that Markdown escaping inserts."""
    return page.locator(".st-key-decision").inner_text().replace("\u2060", "")
