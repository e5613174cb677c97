"""`open_run`: open a stored run."""

from cygnet.results.runs import Run
from cygnet.store.directories import DEFAULT_STORE_DIRECTORY, StrPath
from cygnet.store.lookup import find_result_directory


def open_run(run: StrPath, out: StrPath = DEFAULT_STORE_DIRECTORY) -> Run:
    """Open a stored run of any format. This does not import torch.

    Args:
        run: Its path, its directory's name in `out`, or a scenario's name for its newest run.
        out: The run store.

    Returns:
        The run.

    Raises:
        InputError: There is no such run, or it is damaged, a sweep or from a newer Cygnet.
    """
    return Run.read(find_result_directory(run, out))
