"""Encoding of requests as the input arrays of the learned cloud models.

In shapes, B is the number of requests and C is the number of candidates in each request.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from cloud.scene_graph import SceneFeatures
from sim.arrays import NO_ITEM, Bools, Floats, Ints, compile_kernel, make_contiguous
from sim.observations import Catalog, Log, Request

RECENT_CLICK_COUNT = 4
SESSION_FEATURE_COUNT = 2
MATCH_FEATURE_COUNT = 4
_CLICK_DECAY = 0.95  # Each later impression multiplies the weight of a click by this factor.


class CloudInputs[Array](NamedTuple):
    """The inputs of a cloud model. The field names are also the ONNX input names.

    Item ids are shifted by one, so that 0 represents both padding and an unknown item.
    `session_match` holds the session's feedback on the category of each candidate.
    """

    user: Array  # [B, profile size + SESSION_FEATURE_COUNT]
    recent_clicks: Array  # [B, RECENT_CLICK_COUNT], item ids, newest first
    scene: Array  # [B]
    scene_attributes: Array  # [B, scene attributes]
    scene_bins: Array  # [B, binned attributes]
    neighbours: Array  # [B, neighbours]
    cluster: Array  # [B]
    item: Array  # [B, C]
    session_match: Array  # [B, C, MATCH_FEATURE_COUNT]

    def select_rows(self, index: Any) -> CloudInputs[Any]:
        """Return the requests at `index`, which is a slice, a mask or an index array."""
        return CloudInputs(*(column[index] for column in cast("Iterable[Any]", self)))


class FeatureSizes(NamedTuple):
    """The sizes that determine the shapes of a model's embedding tables and input layers."""

    item_count: int
    category_count: int
    item_attribute_count: int
    scene_count: int  # Only training scenes are counted.
    scene_attribute_count: int
    binned_attribute_count: int
    user_feature_count: int
    match_feature_count: int


@dataclass(frozen=True)
class LabelledExamples:
    """Encoded requests with their labels. A request from a real log has one candidate."""

    inputs: CloudInputs[np.ndarray]
    labels: Bools  # [tasks, B, C]: clicks, followed by orders if the log has them

    @property
    def impression_mask(self) -> Bools:
        """A mask [B, C] that is true for impressions and false for padding."""
        return np.asarray(self.inputs.item != NO_ITEM + 1)


def build_page_examples(
    log: Log, catalog: Catalog, scene_features: SceneFeatures
) -> LabelledExamples:
    """Return one example for each page of `log`, with features from earlier pages only."""
    page_inputs = []
    page_labels = []
    for page in range(log.pages):
        log = log.filter_by_page_shown(page)
        slots = log.get_page_slice(page)
        request = log.build_request(page, log.items[:, slots])
        page_inputs.append(encode_request(request, catalog, scene_features))
        page_labels.append(np.stack([log.clicked[:, slots], log.ordered[:, slots]]))
    columns = map(np.concatenate, zip(*page_inputs, strict=True))
    return LabelledExamples(CloudInputs._make(columns), np.concatenate(page_labels, axis=1))


def encode_request(
    request: Request, catalog: Catalog, scene_features: SceneFeatures
) -> CloudInputs[np.ndarray]:
    """Return the model inputs for `request`. The scene features are indexed by scene id."""
    history = request.history
    arrays = (history.items, history.clicked, history.dwell_s, request.candidates)
    session_features, recent_clicks, session_match = _compute_session_features(
        catalog.category, catalog.categories, *make_contiguous(*arrays)
    )
    return CloudInputs(
        user=np.hstack([request.profile, session_features]),
        recent_clicks=recent_clicks,
        **{name: column[request.scene] for name, column in scene_features._asdict().items()},
        item=np.add(request.candidates, 1, dtype=np.int32),
        session_match=session_match,
    )


@compile_kernel
def _compute_session_features(
    item_category: Ints,
    category_count: int,
    history_items: Ints,
    clicked: Bools,
    dwell_s: Floats,
    candidates: Ints,
) -> tuple[Floats, Ints, Floats]:
    """Return the session features, `recent_clicks` and `session_match` of `CloudInputs`.

    The session features are the log-scaled counts of impressions and clicks. The match features
    are the square roots of four sums over the history in a candidate's category: clicks, decayed
    clicks, decayed log dwell time, and skips.
    """
    session_count, depth = history_items.shape
    candidate_count = candidates.shape[1]
    session_features = np.zeros((session_count, SESSION_FEATURE_COUNT), np.float32)
    recent_clicks = np.zeros((session_count, RECENT_CLICK_COUNT), np.int64)
    session_match = np.zeros((session_count, candidate_count, MATCH_FEATURE_COUNT), np.float32)
    if depth == 0:
        return session_features, recent_clicks, session_match

    # There is one row for each category, and a last row of zeros for padding.
    feedback = np.empty((category_count + 1, MATCH_FEATURE_COUNT), np.float32)
    for row in range(session_count):
        feedback[:] = 0
        click_count = 0
        weight = 1.0
        for slot in range(depth - 1, -1, -1):
            category = item_category[history_items[row, slot]]
            if clicked[row, slot]:
                feedback[category, 0] += 1
                feedback[category, 1] += weight
                feedback[category, 2] += weight * math.log1p(dwell_s[row, slot]) / 2
                if click_count < RECENT_CLICK_COUNT:
                    recent_clicks[row, click_count] = history_items[row, slot] + 1
                click_count += 1
            else:
                feedback[category, 3] += 0.25
            weight *= _CLICK_DECAY
        session_features[row, 0] = math.log1p(depth) / 2
        session_features[row, 1] = math.log1p(click_count)
        np.sqrt(feedback, feedback)
        for slot in range(candidate_count):
            item = candidates[row, slot]
            category = category_count if item == NO_ITEM else item_category[item]
            for feature in range(MATCH_FEATURE_COUNT):
                session_match[row, slot, feature] = feedback[category, feature]
    return session_features, recent_clicks, session_match
