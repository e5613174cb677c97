"""Start-up and shutdown behaviour of the processes that Cygnet starts."""

import atexit
import gc
import os
import shutil
import sys
import threading
import time
from contextlib import suppress

_PARENT_POLL_INTERVAL_S = 0.5


def configure_gc() -> None:
    """Run the garbage collector less often, and skip its final collection.

    At the default thresholds, scanning the libraries' objects adds seconds to imports and to exit.
    """
    gc.set_threshold(100_000, 20, 100)
    atexit.register(_skip_final_collection)


def _skip_final_collection() -> None:
    # torch may import triton, which prints a report of uncollected objects at exit.
    if "triton" not in sys.modules:
        gc.freeze()


def exit_with_parent(parent_pid: int, temporary_directory: str | None = None) -> None:
    """Exit this process when `parent_pid` exits, because a killed parent cannot stop its children.

    Before it exits, this process removes `temporary_directory` on the parent's behalf.
    """
    import psutil

    def watch_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_PARENT_POLL_INTERVAL_S)
        if temporary_directory:
            shutil.rmtree(temporary_directory, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()
