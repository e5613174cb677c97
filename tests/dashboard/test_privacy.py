"""Tests of the dashboard's host checks, outbound connections and deletion of uploads."""

import http.client
import os
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil
import pytest
from browsing import is_port_open, serve_dashboard

from cygnet.execution.dashboard_server import UPLOAD_DIRECTORY_ENV_VAR
from dashboard import privacy

# A sitecustomize module that blocks each outbound connection, and records it in a marker file.
NETWORK_AUDIT_HOOK = """
import pathlib, sys
def block_outbound_connection(event, arguments):
    hosts = {"socket.getaddrinfo": lambda: arguments[0], "socket.connect": lambda: arguments[1][0]}
    if event in hosts and hosts[event]() not in ("127.0.0.1", "localhost"):
        pathlib.Path(__file__).with_name("outbound-connection").touch()
        raise OSError
sys.addaudithook(block_outbound_connection)
"""


def get_websocket_status(url, host, origin):
    """Return the HTTP status of a WebSocket handshake with these Host and Origin headers."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
    headers = {
        "Host": host,
        "Origin": f"http://{origin}",
        "Sec-WebSocket-Version": "13",
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Key": "A" * 22 + "==",
    }
    connection.request("GET", "/_stcore/stream", headers=headers)
    return connection.getresponse().status


def test_other_hosts_and_origins_are_rejected_without_an_ip_lookup(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(NETWORK_AUDIT_HOOK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with serve_dashboard(tmp_path) as url:
        assert get_websocket_status(url, host="localhost", origin="localhost") == 101
        assert get_websocket_status(url, host="other.test", origin="other.test") == 403
        assert get_websocket_status(url, host="127.0.0.1", origin="other.test") == 403
    assert not (tmp_path / "outbound-connection").exists()


@pytest.mark.parametrize(
    ("address", "host", "is_allowed"),
    [
        ("127.0.0.1", "localhost:1", True),
        ("127.0.0.1", "a.test", False),
        ("0.0.0.0", "a.test", True),
    ],
)
def test_plain_streamlit_run_checks_the_host_header(address, host, is_allowed, monkeypatch):
    options = {"server.address": address}
    context = SimpleNamespace(headers={"Host": host})
    monkeypatch.setattr(privacy, "st", SimpleNamespace(get_option=options.get, context=context))
    assert privacy.is_allowed_host() is is_allowed


@pytest.mark.parametrize("killed_process", ["command", "server"])
def test_uploads_are_deleted_whichever_process_is_killed(killed_process, tmp_path):
    with serve_dashboard(tmp_path) as url:
        children = psutil.Process().children()
        (command,) = [child for child in children if "dashboard" in child.cmdline()]
        (server,) = command.children()
        upload_directory = Path(server.environ()[UPLOAD_DIRECTORY_ENV_VAR])
        (upload_directory / "log.csv").touch()
        (command if killed_process == "command" else server).kill()
        port = urlsplit(url).port
        deadline = time.monotonic() + 60
        while (upload_directory.exists() or is_port_open(port)) and time.monotonic() < deadline:
            time.sleep(0.1)
    assert not upload_directory.exists()
