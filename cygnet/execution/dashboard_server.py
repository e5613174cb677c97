"""Start the dashboard's Streamlit server as a subprocess."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cygnet.store.directories import StrPath
from scenarios.errors import InputError

STORE_ENV_VAR = "CYGNET_RUNS"
READ_ONLY_ENV_VAR = "CYGNET_READ_ONLY"
INITIAL_RUN_ENV_VAR = "CYGNET_FIRST_RUN"
PARENT_PID_ENV_VAR = "CYGNET_OWNER_PID"
UPLOAD_DIRECTORY_ENV_VAR = "CYGNET_UPLOADS"
_HOST = "127.0.0.1"


@contextmanager
def launch_dashboard_server(
    port: int | None, store: StrPath, extra_environment: dict[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    """Yield the server's process, for the caller to wait on. On exit, stop it and delete uploads.

    The bind address and the privacy settings are in dashboard/.streamlit/config.toml.

    Raises:
        InputError: `port` is not available, or the server exits with an error.
    """
    # -P keeps the working directory off sys.path, where it could shadow Cygnet's packages.
    command = [sys.executable, "-P", "-m", "dashboard"]
    if port is not None:
        _require_free_port(port)
        command.append(f"--server.port={port}")
    with tempfile.TemporaryDirectory(
        prefix="cygnet-", ignore_cleanup_errors=True
    ) as upload_directory:
        environment = {
            **os.environ,
            **extra_environment,
            STORE_ENV_VAR: str(Path(store).resolve()),
            PARENT_PID_ENV_VAR: str(os.getpid()),
            UPLOAD_DIRECTORY_ENV_VAR: upload_directory,
        }
        server = subprocess.Popen(command, env=environment)
        try:
            yield server
            if server.returncode > 0:
                raise InputError(
                    f"The dashboard exited with status {server.returncode}. "
                    "See Streamlit's message above."
                )
        finally:
            server.terminate()
            server.wait()


def _require_free_port(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError, OverflowError:
        raise InputError(
            t"{port} is not available. Choose another port, or omit it to use the first free one.",
            parameter="port",
        ) from None
