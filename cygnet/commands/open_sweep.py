"""`open_sweep`: open a stored sweep."""

from pathlib import Path

from cygnet.results.sweeps import Sweep
from cygnet.store.directories import DEFAULT_STORE_DIRECTORY, StrPath
from cygnet.store.lookup import SWEEPS_DIRECTORY, find_result_directory


def open_sweep(sweep: StrPath, out: StrPath = DEFAULT_STORE_DIRECTORY) -> Sweep:
    """Open a stored sweep of any format.

    Args:
        sweep: Its path, its directory's name, or a scenario's name for its newest sweep.
        out: The run store, whose directory `sweeps` is searched.

    Returns:
        The sweep.

    Raises:
        InputError: There is no such sweep, or it is damaged, a run or from a newer Cygnet.
    """
    return Sweep.read(find_result_directory(sweep, Path(out, SWEEPS_DIRECTORY)))
