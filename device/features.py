"""The input features of the on-device re-ranker.

In shapes, B is the number of sessions, K the number of cache slots and H the history length.
"""

from typing import NamedTuple

import numpy as np

from sim.arrays import NO_ITEM, Bools, Floats, Ints, compile_kernel, make_contiguous
from sim.observations import History, Phone

HISTORY_LENGTH = 36
FEEDBACK_SIGNALS = {
    "clicked": "1 or 0",
    "skipped": "1 − clicked",
    "dwell": "ln(1 + seconds of dwell) / 3",
    "age": f"(1 + impressions since) / {HISTORY_LENGTH}",
    "known_to_cloud": "1 if the latest ranking knew of the impression",
}
"""The name and definition of each column of `feedback`. Exports list them in `inputs.json`."""
_SIGNAL_COUNT = len(FEEDBACK_SIGNALS)


class RerankerInputs[Array](NamedTuple):
    """The inputs of the re-ranker. The field names are also the ONNX input names."""

    cache_vectors: Array  # [B, K, vector size]
    cloud_scores: Array  # [B, K]
    history_vectors: Array  # [B, H, vector size], the latest impressions, oldest first
    feedback: Array  # [B, H, FEEDBACK_SIGNALS]; a row of zeros is padding


def encode_feedback(history: History, known_to_cloud: Ints) -> Floats:
    """Return the feedback signals of the latest `HISTORY_LENGTH` impressions of each session.

    `known_to_cloud` is the number of impressions that preceded each session's latest ranking.
    """
    return _compute_feedback(*make_contiguous(history.clicked, history.dwell_s, known_to_cloud))


@compile_kernel
def _compute_feedback(clicked: Bools, dwell_s: Floats, known_to_cloud: Ints) -> Floats:
    session_count, depth = clicked.shape
    start = max(depth - HISTORY_LENGTH, 0)
    signals = np.zeros((session_count, depth - start, _SIGNAL_COUNT), np.float32)
    for row in range(session_count):
        for slot, position in enumerate(range(start, depth)):
            if clicked[row, position]:
                signals[row, slot, 0] = 1  # clicked
                signals[row, slot, 2] = np.log1p(dwell_s[row, position]) / np.float32(3)  # dwell
            else:
                signals[row, slot, 1] = 1  # skipped
            signals[row, slot, 3] = (depth - position) / HISTORY_LENGTH  # age
            signals[row, slot, 4] = position < known_to_cloud[row]  # known_to_cloud
    return signals


def encode_reranker_inputs(
    phone: Phone, item_vectors: Floats, slot_count: int
) -> RerankerInputs[Floats]:
    """Return the re-ranker's inputs for the first `slot_count` slots of each cache.

    The last row of `item_vectors` must be zero, because the padding id NO_ITEM selects it.
    """
    history_items = phone.history.items[:, -HISTORY_LENGTH:]
    feedback = encode_feedback(phone.history, phone.known_to_cloud)
    session_count, history_length = history_items.shape
    if history_length == 0:  # ONNX Runtime rejects an empty axis, so add one row of padding.
        history_items = np.full((session_count, 1), NO_ITEM)
        feedback = np.zeros((session_count, 1, _SIGNAL_COUNT), np.float32)
    return RerankerInputs(
        cache_vectors=item_vectors.take(phone.cache[:, :slot_count], axis=0),
        cloud_scores=np.ascontiguousarray(phone.cloud_scores[:, :slot_count]),
        history_vectors=item_vectors.take(history_items, axis=0),
        feedback=feedback,
    )
