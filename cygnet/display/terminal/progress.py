"""Show the progress of a command's stages in the terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rich.console
import rich.progress

from cygnet.display.progress import TOTAL_STAGE, ProgressState


@contextmanager
def show_terminal_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a progress callback that draws bars on stderr.

    If stderr is not a terminal, the callback prints one line as each stage starts.
    """
    console = rich.console.Console(stderr=True)
    progress = rich.progress.Progress(
        rich.progress.SpinnerColumn(finished_text="✓"),
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TimeElapsedColumn(),
        console=console,
        disable=not console.is_terminal,
    )
    task_id_by_stage: dict[str, rich.progress.TaskID] = {}
    state = ProgressState()

    def update_progress(stage: str, completed_count: int, total_count: int) -> None:
        """Show a bar for each unfinished stage, and one for the total."""
        nonlocal state
        state = state.with_counts(stage, completed_count, total_count)
        is_total = stage == TOTAL_STAGE
        if stage not in task_id_by_stage:
            task_id_by_stage[stage] = progress.add_task(stage, total=total_count)
            if progress.disable and not is_total:
                print(f"{stage}...", state.describe_total(), file=sys.stderr)
        description = state.describe_total() if is_total else stage
        progress.update(task_id_by_stage[stage], completed=completed_count, description=description)
        if completed_count >= total_count:
            progress.remove_task(task_id_by_stage.pop(stage))

    with progress:
        yield update_progress
