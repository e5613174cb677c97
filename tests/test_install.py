"""Install Cygnet in a clean venv, and use it from a directory with its own `scenarios` package."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import psutil
import pytest
from browsing import launch_chromium, serve_dashboard
from playwright.sync_api import expect

ROOT = Path(__file__).parents[1]


def build_requirement(wheel_directory):
    """Return what pip should install: a newly built wheel, or the last commit as a git URL.

    The git URL is used if the environment variable CYGNET_INSTALL_FROM_GIT is set.
    """
    if os.environ.get("CYGNET_INSTALL_FROM_GIT"):
        return f"git+{ROOT.as_uri()}"
    command = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", wheel_directory, ROOT]
    subprocess.run(command, check=True)
    (wheel_path,) = wheel_directory.glob("*.whl")
    return wheel_path


def install_in_new_venv(requirement, venv_directory):
    """Install `requirement` with the pinned dependencies, and return the path of `cygnet`."""
    venv.create(venv_directory, with_pip=True)
    scripts_directory = venv_directory / ("Scripts" if os.name == "nt" else "bin")
    options = ["-q", "--constraint", ROOT / "constraints.txt"]
    subprocess.run([scripts_directory / "pip", "install", *options, requirement], check=True)
    return scripts_directory / "cygnet"


def collect_dashboard_ip_addresses():
    """Return the local and remote IP addresses of all sockets of the dashboard's processes."""
    return {
        address.ip
        for process in psutil.Process().children(recursive=True)
        if "dashboard" in process.cmdline()
        for connection in process.net_connections()
        for address in (connection.laddr, connection.raddr)
        if address
    }


@pytest.mark.slow
def test_installed_package_runs_quick_and_serves_dashboard_on_loopback(tmp_path, monkeypatch):
    executable = install_in_new_venv(build_requirement(tmp_path), tmp_path / "venv")

    conflicting_package = tmp_path / "work" / "scenarios"
    conflicting_package.mkdir(parents=True)
    (conflicting_package / "__init__.py").write_text("raise ImportError('the wrong scenarios')")
    monkeypatch.chdir(conflicting_package.parent)
    monkeypatch.setenv("CYGNET_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    output = subprocess.check_output([executable, "run", "quick", "--replicates=1", "--json"])
    assert json.loads(output)["arms"]["meta"]["refreshes"] > 0

    with serve_dashboard("runs", program=[executable]) as url, launch_chromium() as browser:
        page = browser.new_page()
        page.goto(url)
        expect(page.locator("table.arms").first).to_contain_text("SwAN + phone", timeout=90_000)
        assert collect_dashboard_ip_addresses() == {"127.0.0.1"}
