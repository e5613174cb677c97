"""`dashboard`: serve the stored runs."""

from cygnet.execution.dashboard_server import READ_ONLY_ENV_VAR, launch_dashboard_server
from cygnet.store.directories import DEFAULT_STORE_DIRECTORY, StrPath


def dashboard(
    *, port: int | None = None, out: StrPath = DEFAULT_STORE_DIRECTORY, read_only: bool = False
) -> None:
    """Serve the dashboard on 127.0.0.1 until interrupted.

    Args:
        port: By default, the first free port from 8501.
        out: The run store.
        read_only: Whether to show stored results only, with no jobs, uploads or edits.

    Raises:
        InputError: `port` is not available, or the server exits with an error.
    """
    environment = {READ_ONLY_ENV_VAR: "1"} if read_only else {}
    with launch_dashboard_server(port, out, environment) as server:
        server.wait()
