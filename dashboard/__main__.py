"""`python -m dashboard`: start Streamlit, with the slow imports done before the first request."""

import os
import sys
from pathlib import Path

from cygnet.execution.dashboard_server import PARENT_PID_ENV_VAR, UPLOAD_DIRECTORY_ENV_VAR
from cygnet.execution.process import configure_gc, exit_with_parent
from dashboard import privacy, streamlit_internals


def _import_slow_modules() -> None:
    import altair  # noqa: F401
    import tea_tasting  # noqa: F401

    import cygnet.commands.sweep  # noqa: F401


def main() -> None:
    configure_gc()
    if PARENT_PID_ENV_VAR in os.environ:
        exit_with_parent(int(os.environ[PARENT_PID_ENV_VAR]), os.environ[UPLOAD_DIRECTORY_ENV_VAR])
    _import_slow_modules()
    streamlit_internals.disable_ip_lookup()
    os.environ.setdefault("STREAMLIT_SERVER_ALLOWED_HOSTS", " ".join(privacy.LOOPBACK_HOSTS))
    streamlit_internals.run_streamlit(Path(__file__).with_name("app.py"), sys.argv[1:])


if __name__ == "__main__":
    main()
