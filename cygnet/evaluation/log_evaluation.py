"""Train and evaluate one cloud model on a real log, split by time and by held-out scenes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cloud.features import RECENT_CLICK_COUNT, CloudInputs, LabelledExamples
from cloud.runtime import FileCache
from cloud.scene_graph import SceneGraph, select_key_features
from cloud.scoring import create_scorer
from cloud.trained_model import Accelerator
from cygnet.evaluation.feature_store import FeatureStore
from cygnet.evaluation.model_metrics import EvaluationLabels, ModelMetrics, measure_throughput
from cygnet.ingestion.feature_encoding import encode_feature_columns
from scenarios.errors import InputError, format_suggestion
from scenarios.messages import Parameter
from scenarios.models import RankerSettings
from sim.arrays import Bools, Floats, Ints
from sim.observations import Catalog
from sim.randomness import KeyedRng, hash_stream_name

if TYPE_CHECKING:
    from cloud.training import TrainingDataset

MAX_EVALUATION_ROWS = 5_000_000
_MIN_ROWS = 200
_MAX_CATEGORIES = 1_000
_MAX_SCENES = 5_000
_MAX_SUGGESTIONS = 30
_DEFAULT_COLD_SHARE = 0.3
_DEFAULT_TEST_SHARE = 0.25
_TIMED_ROW_COUNT = 50_000


@dataclass(frozen=True)
class LogWithFeatures:
    """A log's impressions, and three tables of feature columns with the same rows, as text."""

    impressions: pd.DataFrame
    user_features: pd.DataFrame
    item_features: pd.DataFrame
    scene_features: pd.DataFrame

    @property
    def time_s(self) -> Floats:
        return self.impressions["time"].to_numpy()

    @property
    def is_clicked(self) -> Bools:
        return self.impressions["clicks"].to_numpy(bool)

    def get_category_codes(self, column: str) -> Ints:
        return np.asarray(self.impressions[column].cat.codes, np.int64)

    def find_first_rows(self, column: str) -> Ints:
        """Return the index of the earliest row of each user, item or scene, in order of code."""
        order = np.argsort(self.time_s, kind="stable")
        return order[np.unique(self.get_category_codes(column)[order], return_index=True)[1]]


@dataclass(frozen=True)
class TrainTestSplit:
    """Masks over a log's rows.

    The rows of a held-out scene from before the test are in neither part, as if the scene had not
    been online. `cold_mask` marks every scene without a training row, whether held out or not.
    """

    train_mask: Bools
    test_mask: Bools
    cold_mask: Bools

    @classmethod
    def from_log(
        cls,
        log: LogWithFeatures,
        test_start_s: float | None,
        held_out_scenes: Sequence[str],
        seed: int,
    ) -> TrainTestSplit:
        """Split `log`. By default, the last 25% of the rows and 30% of the scenes are held out.

        Raises:
            InputError: The log is too large, a scene is unknown, or either part is too small.
        """
        _validate_log_size(log)
        if test_start_s is None:
            test_start_s = float(np.quantile(log.time_s, 1 - _DEFAULT_TEST_SHARE))
        test_mask = log.time_s >= test_start_s
        if held_out_scenes:
            held_out_indices = _find_scene_indices(log, held_out_scenes)
        else:
            held_out_indices = _sample_held_out_scenes(log, test_mask, seed)
        scene_indices = log.get_category_codes("scene")
        train_mask = ~test_mask & ~np.isin(scene_indices, held_out_indices)
        _validate_split_sizes(log, train_mask, test_mask)
        return cls(train_mask, test_mask, ~np.isin(scene_indices, scene_indices[train_mask]))

    def get_test_labels(self, log: LogWithFeatures) -> EvaluationLabels:
        labels = EvaluationLabels(
            log.get_category_codes("user"),
            log.get_category_codes("scene"),
            self.cold_mask,
            log.is_clicked,
        )
        return labels[self.test_mask]


def _validate_log_size(log: LogWithFeatures) -> None:
    row_count = len(log.impressions)
    scene_count = len(log.impressions["scene"].cat.categories)
    if row_count > MAX_EVALUATION_ROWS or scene_count > _MAX_SCENES:
        raise InputError(
            f"expected at most {MAX_EVALUATION_ROWS:,} rows and {_MAX_SCENES:,} scenes, found "
            f"{row_count:,} rows and {scene_count:,} scenes. Use a sample of the log's users."
        )


def _find_scene_indices(log: LogWithFeatures, names: Sequence[str]) -> Ints:
    scene_names = log.impressions["scene"].cat.categories
    for name in names:
        if name not in scene_names:
            suggestion = format_suggestion(name, scene_names[:_MAX_SUGGESTIONS])
            raise InputError(
                t"the log has no scene {name!r}. {suggestion}", parameter="cold_scenes"
            )
    return scene_names.get_indexer(pd.Index(names))


def _sample_held_out_scenes(log: LogWithFeatures, test_mask: Bools, seed: int) -> Ints:
    """Sample among the scenes that have rows both before and during the test."""
    scene_indices = log.get_category_codes("scene")
    candidates = np.intersect1d(scene_indices[test_mask], scene_indices[~test_mask])
    names = log.impressions["scene"].cat.categories[candidates]
    name_hashes = np.array([hash_stream_name(name) for name in names], int)
    order = np.argsort(KeyedRng.from_seed(seed, "held out", name_hashes).sample_uniform())
    return candidates[order[: round(_DEFAULT_COLD_SHARE * len(candidates))]]


def _validate_split_sizes(log: LogWithFeatures, train_mask: Bools, test_mask: Bools) -> None:
    clicks = log.impressions["clicks"].to_numpy()[train_mask]
    if min(train_mask.sum(), test_mask.sum()) < _MIN_ROWS or not 0 < clicks.mean() < 1:
        raise InputError(
            t"the split gives {train_mask.sum():,} training rows with {clicks.sum():,} clicks, and "
            t"{test_mask.sum():,} test rows. Each part needs at least {_MIN_ROWS} rows, with both "
            t"clicks and non-clicks. Check {Parameter('test_from')} and {Parameter('cold_scenes')}."
        )


def evaluate_on_log(
    log: LogWithFeatures,
    split: TrainTestSplit,
    settings: RankerSettings,
    epoch_count: int,
    seed: int,
    accelerator: Accelerator,
    use_test_history: bool = True,
    file_cache: FileCache | None = None,
) -> ModelMetrics:
    """Train a model on the training rows of `log`, and return its metrics on the test rows.

    With `use_test_history`, the features of a test row include the earlier test rows, as they
    would in production. Without it, they include training rows only.
    """
    from cloud.training import train_cloud_model

    dataset, test_inputs = build_log_datasets(log, split, settings, use_test_history)
    model = train_cloud_model(settings, dataset, epoch_count, seed, accelerator, file_cache)
    scorer = create_scorer(model)
    timed_inputs = test_inputs.select_rows(slice(_TIMED_ROW_COUNT))
    return ModelMetrics.from_scores(
        scorer([test_inputs])[:, 0],
        split.get_test_labels(log),
        measure_throughput(lambda: scorer([timed_inputs]), model),
        model,
    )


def build_log_datasets(
    log: LogWithFeatures,
    split: TrainTestSplit,
    settings: RankerSettings,
    use_test_history: bool = True,
) -> tuple[TrainingDataset, CloudInputs[np.ndarray]]:
    """Return the training dataset and the test inputs. Encoders see only the training rows."""
    from cloud.training import TrainingDataset

    train_mask = split.train_mask
    user_indices = log.get_category_codes("user")
    item_indices = log.get_category_codes("item")
    scene_indices = log.get_category_codes("scene")
    user_features, _ = encode_feature_columns(log.user_features, train_mask)
    item_features, item_codes = encode_feature_columns(log.item_features, train_mask)
    catalog = _build_catalog(log, item_features, item_codes)

    statistics = _compute_scene_statistics(log, split, catalog, settings)
    graph = SceneGraph.fit(
        statistics, np.bincount(scene_indices[train_mask]), np.ones(statistics.shape[1], bool)
    )
    scene_features = graph.compute_features(np.arange(len(statistics)), statistics, settings.swan)

    is_observed = train_mask | split.test_mask if use_test_history else train_mask
    store = FeatureStore(log.time_s, log.is_clicked, is_observed, log.is_clicked[train_mask].mean())
    user_category_keys = user_indices * len(catalog.category) + catalog.category[item_indices]
    history_keys = [item_indices, user_category_keys, *item_codes]
    inputs = CloudInputs(
        user=np.hstack([user_features, store.compute_ctr_features(user_indices)]),
        recent_clicks=store.get_recent_clicks(user_indices, item_indices + 1, RECENT_CLICK_COUNT),
        **{name: column[scene_indices] for name, column in scene_features._asdict().items()},
        item=(item_indices[:, None] + 1).astype(np.int32),
        session_match=np.hstack(list(map(store.compute_ctr_features, history_keys)))[:, None],
    )
    label_columns = [column for column in ("clicks", "orders") if column in log.impressions]
    labels = np.stack([log.impressions[column].to_numpy() > 0 for column in label_columns])
    examples = LabelledExamples(inputs.select_rows(train_mask), labels[:, train_mask, None])
    dataset = TrainingDataset(catalog, graph, scene_features, examples)
    return dataset, inputs.select_rows(split.test_mask)


def _build_catalog(
    log: LogWithFeatures, item_features: Floats, item_codes: Sequence[Ints]
) -> Catalog:
    """Describe each item by its first row. `item_codes` are the categorical columns, by row."""
    first_rows = log.find_first_rows("item")
    category_columns = [codes for codes in item_codes if codes.max() < _MAX_CATEGORIES]
    if category_columns:
        categories = category_columns[0][first_rows]
    else:
        categories = np.zeros(len(first_rows), np.int64)
    if item_features.size:
        attributes = item_features[first_rows]
    else:  # The scene graph needs at least one attribute to compare scenes by.
        attributes = np.zeros((len(first_rows), 1), np.float32)
    return Catalog(int(categories.max()) + 1, categories, attributes, pool=np.zeros((0, 0), int))


def _compute_scene_statistics(
    log: LogWithFeatures, split: TrainTestSplit, catalog: Catalog, settings: RankerSettings
) -> Floats:
    """Return one row for each scene: the means of its items' key features, and its own features.

    A scene's item pool is the items that it showed in training, or in the test if it is cold. The
    pool's extremes would depend on the number of rows, so only its means are used.
    """
    train_mask = split.train_mask
    item_indices = log.get_category_codes("item")
    scene_indices = log.get_category_codes("scene")
    pool_mask = train_mask | (split.test_mask & split.cold_mask)
    pools = pd.DataFrame(
        {"scene": scene_indices[pool_mask], "item": item_indices[pool_mask]}
    ).drop_duplicates()
    key_features = select_key_features(
        catalog.attributes[item_indices[train_mask]],
        log.is_clicked[train_mask],
        settings.swan.cc_threshold,
    )
    pool_attributes = pd.DataFrame(catalog.attributes[pools["item"]][:, key_features])
    pool_means = pool_attributes.groupby(pools["scene"].to_numpy()).mean()
    row_features, _ = encode_feature_columns(log.scene_features, train_mask)
    scene_features = row_features[log.find_first_rows("scene")]
    pool_means = pool_means.reindex(range(len(scene_features)), fill_value=0)
    return np.hstack([pool_means, scene_features], dtype=float)
