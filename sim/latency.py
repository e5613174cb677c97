"""The effects of latency on a cohort's sessions: elapsed time, timeouts and abandonment."""

import math
from typing import NamedTuple

import numpy as np

from sim.arrays import Bools, Floats, Ints, RngStates, compile_kernel
from sim.randomness import fold_in, hash_stream_name, to_uniform

_ABANDONMENT_STREAM = hash_stream_name("patience")


class SessionClocks(NamedTuple):
    """The time state of each session in a cohort. Each field has shape [B]."""

    now_s: Floats
    deadline_s: Floats  # the time at which the scene goes offline or the period ends
    pending_latency_ms: Floats  # the latency of the next page, not yet added to `now_s`
    total_latency_s: Floats


class RequestTotals(NamedTuple):
    """The fields of `SessionTotals` that a request updates in place. Each has shape [B]."""

    cloud_requests: Ints
    timeouts: Ints
    items_received: Ints


@compile_kernel
def wait_for_reply(
    clocks: SessionClocks,
    totals: RequestTotals,
    row_indices: Ints,
    latency_ms: Floats,
    timeout_ms: float,
    item_count: int,
) -> Bools:
    """Record one request per session, and return which replies arrived within `timeout_ms`."""
    is_delivered = latency_ms <= timeout_ms
    for index, row in enumerate(row_indices):
        clocks.pending_latency_ms[row] += min(latency_ms[index], timeout_ms)
        totals.cloud_requests[row] += 1
        totals.timeouts[row] += not is_delivered[index]
        totals.items_received[row] += item_count if is_delivered[index] else 0
    return is_delivered


@compile_kernel
def apply_abandonment(
    clocks: SessionClocks,
    row_indices: Ints,
    rng_state: RngStates,
    page_index: int,
    mean_abandonment_time_s: float,
) -> Ints:
    """Advance the clocks by the pending latency, and return the `row_indices` that remain.

    A session ends if its latency exceeds an exponential abandonment time, or its deadline passes.
    """
    now_s, deadline_s, pending_latency_ms, total_latency_s = clocks
    for row in range(len(pending_latency_ms)):  # This includes sessions whose request failed.
        now_s[row] += pending_latency_ms[row] / 1000
        total_latency_s[row] += pending_latency_ms[row] / 1000
    is_remaining = np.empty(len(row_indices), np.bool_)
    for index, row in enumerate(row_indices):
        uniform_draw = to_uniform(fold_in(fold_in(rng_state[row], _ABANDONMENT_STREAM), page_index))
        relative_latency = pending_latency_ms[row] / 1000 / mean_abandonment_time_s
        # -log(u) ≥ 1 - u, so the first comparison avoids most of the logarithms.
        is_waiting = relative_latency < 1 - uniform_draw or relative_latency < -math.log(
            uniform_draw
        )
        is_remaining[index] = is_waiting and now_s[row] < deadline_s[row]
    pending_latency_ms[:] = 0
    return row_indices[is_remaining]
