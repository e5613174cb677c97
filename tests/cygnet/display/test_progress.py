"""The share done and the time left."""

import pytest

from cygnet.display import progress
from cygnet.display.progress import TOTAL_STAGE, ProgressState


@pytest.mark.parametrize(
    ("elapsed_s", "completed_count", "expected"),
    [
        (5, 10, "1% done"),
        (60, 250, "25% done, about 3 min left"),
        (90, 750, "75% done, about 30 s left"),
        (90, 999, "99% done, about 5 s left"),
        (90, 1_000, ""),
    ],
)
def test_time_left_is_extrapolated_from_the_share(
    elapsed_s, completed_count, expected, monkeypatch
):
    monkeypatch.setattr(progress.time, "time", lambda: 1_000)
    state = ProgressState().with_counts("Training", 0, 1)
    assert state.describe_total() == ""
    monkeypatch.setattr(progress.time, "time", lambda: 1_000 + elapsed_s)
    state = state.with_counts(TOTAL_STAGE, completed_count, 1_000)
    assert state.describe_total() == expected
    assert state.stages == {"Training": (0, 1)}


def test_share_done_never_falls():
    state = ProgressState().with_counts(TOTAL_STAGE, 4, 10).with_counts(TOTAL_STAGE, 3, 10)
    assert state.share_done == 0.4
