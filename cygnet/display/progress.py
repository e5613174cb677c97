"""The progress of a command so far, and its wording as a share done and a time left."""

import time

from pydantic import BaseModel

TOTAL_STAGE = "Total"
"""The stage whose counts are the share of a whole simulation that is done."""
TOTAL_STEP_COUNT = 1_000
_MIN_SHARE_FOR_ESTIMATE = 0.03


class ProgressState(BaseModel, frozen=True):
    """The latest counts of each stage.

    Attributes:
        stages: The completed and the total number of tasks, by stage name, without `TOTAL_STAGE`.
        share_done: The share of the current simulation that is done, or None if there is none.
        remaining_s: The time that the rest will take at the speed so far, once it can be estimated.
        start_time_s: The Unix time of the first report.
    """

    stages: dict[str, tuple[int, int]] = {}
    share_done: float | None = None
    remaining_s: float | None = None
    start_time_s: float | None = None

    def with_counts(self, stage: str, completed_count: int, total_count: int) -> ProgressState:
        """Return the state after one call of a progress callback."""
        now_s = time.time()
        start_time_s = self.start_time_s or now_s
        changes: dict[str, object] = {"start_time_s": start_time_s}
        if stage == TOTAL_STAGE:
            share = max(completed_count / total_count, self.share_done or 0)
            can_estimate = _MIN_SHARE_FOR_ESTIMATE <= share < 1
            # A command can have further stages after its simulation, of unknown length.
            changes["share_done"] = share if share < 1 else None
            changes["remaining_s"] = (
                (now_s - start_time_s) * (1 / share - 1) if can_estimate else None
            )
        else:
            changes["stages"] = self.stages | {stage: (completed_count, total_count)}
        return self.model_copy(update=changes)

    def describe_total(self) -> str:
        """Return text such as `40% done, about 3 min left`, or "" if there is no total."""
        if self.share_done is None:
            return ""
        text = f"{int(100 * self.share_done)}% done"
        if self.remaining_s is None:
            return text
        if self.remaining_s < 55:
            return f"{text}, about {max(round(self.remaining_s, -1), 5):.0f} s left"
        return f"{text}, about {self.remaining_s / 60:,.0f} min left"
