"""The `cygnet` command. Each subcommand parses its arguments and calls one public function.

Slow imports are inside the functions that need them, so that `--help` and errors in the input are
printed immediately.
"""

import io
import signal
import sys
from typing import NoReturn

# Importing these modules registers their commands, in the order in which the help lists them.
import cygnet.cli.simulation_commands  # isort: skip
import cygnet.cli.log_commands  # isort: skip
import cygnet.cli.store_commands  # noqa: F401  # isort: skip
from cygnet.cli.app import ExitCode, app
from cygnet.display.flags import render_with_flags
from cygnet.execution.memory import OUT_OF_MEMORY_MESSAGE
from cygnet.execution.process import configure_gc
from scenarios.errors import CygnetError, InputError
from scenarios.messages import MessageLike


def main() -> None:
    """Run the command in `sys.argv`, and report an expected error without a traceback."""
    configure_gc()
    for stream in (sys.stdout, sys.stderr):
        # On Windows, a redirected stream's default encoding cannot represent "ε".
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    # SIGTERM raises KeyboardInterrupt, so that the workers and the dashboard are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="cygnet")
    except InputError as error:
        _exit_with_error(error.message, ExitCode.INVALID_INPUT)
    except CygnetError as error:
        _exit_with_error(error.message, ExitCode.RUNTIME_FAILURE)
    except OSError as error:
        _exit_with_error(str(error), ExitCode.INVALID_INPUT)
    except MemoryError:
        _exit_with_error(OUT_OF_MEMORY_MESSAGE, ExitCode.RUNTIME_FAILURE)


def _exit_with_error(message: MessageLike, exit_code: ExitCode) -> NoReturn:
    print(f"Error: {render_with_flags(message)}", file=sys.stderr)
    sys.exit(exit_code)
