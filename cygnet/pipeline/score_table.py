"""A ranker that looks up its scores in a table, which the user's own system has exported."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, override

import numpy as np
import pandas as pd
from scipy import special

from cygnet.display.formatting import format_count
from cygnet.ingestion.cells import normalize_float_ids
from cygnet.ingestion.reader import SCORES_SCHEMA, MissingColumnError, ReadOptions, read_table
from cygnet.plugins import CustomRanker
from scenarios.errors import InputError
from sim.arrays import NO_ITEM, Bools, Floats, Ints
from sim.clock import Period
from sim.id_mapping import IdMapping
from sim.observations import Request
from sim.world import World

_MAX_ROW_COUNT = 50_000_000
_WILDCARD_INDEX = -1  # The cell is empty, or the table lacks the column.
_UNKNOWN_INDEX = -2  # The id is not in the fitted world.
# The radixes of a lookup key. They exceed the largest possible numbers of scenes and items.
_SCENE_RADIX = 1 << 16
_ITEM_RADIX = 1 << 20
_MISSING_SCORE = -9.0  # This is lower than every normalized score.


class ScoreCoverage(NamedTuple):
    """The differences between the ids of a score table and those of a fitted world.

    The field names are the value names of `ScoresNotice.SCORE_COVERAGE_GAPS`.

    Attributes:
        unscored_item_count: How many of the `item_count` items in the test's scenes have no row.
        unscored_user_count: How many of the `user_count` source users have no row. It is 0 if the
            table is not personalized.
        unscored_scene_count: The number of the test's scenes to which no row applies.
        unused_row_count: The number of rows with an unknown item, user or scene.
    """

    unscored_item_count: int
    item_count: int
    unscored_user_count: int
    user_count: int
    unscored_scene_count: int
    unused_row_count: int

    @property
    def has_gaps(self) -> bool:
        return bool(
            self.unscored_item_count
            or self.unscored_user_count
            or self.unscored_scene_count
            or self.unused_row_count
        )


class _ScoreLayer(NamedTuple):
    """The rows that specify the same subset of the columns `user` and `scene`, sorted by key."""

    has_user: bool
    has_scene: bool
    keys: Ints
    scores: Floats

    def fill_scores(
        self, output: Floats, request: Request, user_indices: Ints, mask: Bools | np.bool_
    ) -> None:
        """Overwrite `output` [B, C] where `mask` is true and this layer has the candidate."""
        if not mask.any():
            return
        keys = _encode_keys(
            user_indices[:, None] if self.has_user else _WILDCARD_INDEX,
            request.scene[:, None] if self.has_scene else _WILDCARD_INDEX,
            request.candidates,
        )
        row_indices = np.searchsorted(self.keys[:-1], keys)  # The slice keeps them in bounds.
        np.copyto(output, self.scores[row_indices], where=mask & (self.keys[row_indices] == keys))


@dataclass(frozen=True)
class ScoreTableRanker(CustomRanker):
    """Scores each candidate with the most specific row that matches it.

    A row without a user applies to all users, and a row without a scene to all scenes.

    Attributes:
        score_layers: The table's rows, from the least specific layer to the most specific.
        is_unscored_user: [source users] whether no row has the user's id.
        mean_score_layers: The mean scores over users, which are the fallback for unscored users.
    """

    id_mapping: IdMapping
    score_layers: list[_ScoreLayer]
    is_unscored_user: Bools
    mean_score_layers: list[_ScoreLayer]
    coverage: ScoreCoverage

    @classmethod
    def from_file(cls, file_path: str, world: World) -> ScoreTableRanker:
        """Read a score table whose ids are those of the fitted `world`.

        Raises:
            InputError: The table is invalid, or none of its rows matches the world.
        """
        id_mapping = world.catalog.directory
        assert id_mapping is not None
        path = Path(file_path)
        rows = _read_scores(path, path.stat().st_mtime_ns if path.exists() else 0)
        known_ids = {
            "item": pd.Index(id_mapping.items["item"]),
            "user": pd.Index(id_mapping.source_users["user"]),
            "scene": pd.Index(id_mapping.scenes),
        }
        indices = pd.DataFrame(
            {column: _encode_ids(path, rows, column, ids) for column, ids in known_ids.items()}
        )
        table = indices.assign(score=rows["score"])[indices.ne(_UNKNOWN_INDEX).all(axis=1)]
        del indices
        if table.empty:
            raise InputError(t"{path}: every row has an unknown item, user or scene.")
        personalized = table[table["user"] != _WILDCARD_INDEX]
        mean_scores = personalized.groupby(["scene", "item"])["score"].mean().reset_index()
        is_unscored_user = np.bincount(personalized["user"], minlength=len(known_ids["user"])) == 0
        return cls(
            id_mapping=id_mapping,
            score_layers=_build_layers(table),
            is_unscored_user=is_unscored_user,
            mean_score_layers=_build_layers(mean_scores.assign(user=_WILDCARD_INDEX)),
            coverage=_measure_coverage(table, world, is_unscored_user, len(rows) - len(table)),
        )

    @override
    def score(self, request: Request) -> Floats:
        user_indices = self.id_mapping.get_source_user_indices(request.user)
        scores = np.full(request.candidates.shape, _MISSING_SCORE, np.float32)
        is_unscored = self.is_unscored_user[user_indices, None]
        for layer in self.mean_score_layers:
            layer.fill_scores(scores, request, user_indices, is_unscored)
        for layer in self.score_layers:
            layer.fill_scores(scores, request, user_indices, np.True_)
        return scores

    def __deepcopy__(self, memo: object) -> ScoreTableRanker:
        """Return this object, because it is large and immutable."""
        return self


@lru_cache(maxsize=2)  # Every replicate reads the same file.
def _read_scores(path: Path, modified_ns: int) -> pd.DataFrame:
    """Return the table's distinct rows. `modified_ns` is only part of the cache key.

    Only the order of the scores is kept. They are replaced by normal quantiles, scaled to resemble
    the log-odds of a click.
    """
    try:
        rows = read_table(
            path, ("item", "score"), ("user", "scene"), ReadOptions(), SCORES_SCHEMA
        ).rows
    except MissingColumnError as error:
        raise InputError(
            t"{error.cause} A score table needs the columns item and score, and may have user and "
            t"scene."
        ) from None
    if len(rows) > _MAX_ROW_COUNT:
        raise InputError(t"{path}: expected at most {_MAX_ROW_COUNT:,} scores, got {len(rows):,}.")
    rows = rows.drop_duplicates(ignore_index=True)
    ids = rows.drop(columns="score")
    if (is_duplicate := ids.duplicated()).any():
        duplicate = ids[is_duplicate].iloc[0]
        listing = ", ".join(f"{column} '{value}'" for column, value in duplicate.items() if value)
        raise InputError(t"{path}: has two different scores for {listing}. Keep one.")
    quantiles = special.ndtri((rows["score"].rank() - 0.5) / len(rows))
    return rows.assign(score=(0.7 * quantiles - 2).astype(np.float32))


def _encode_ids(path: Path, rows: pd.DataFrame, column: str, known_ids: pd.Index) -> Ints:
    """Return each row's index in `known_ids`, or `_WILDCARD_INDEX` or `_UNKNOWN_INDEX`."""
    if column not in rows:
        return np.full(len(rows), _WILDCARD_INDEX)
    ids = rows[column].cat.categories
    ids = ids.where(ids.isin(known_ids), normalize_float_ids(ids))
    indices = np.where(ids.isin(known_ids), known_ids.get_indexer(ids), _UNKNOWN_INDEX)
    indices = np.where(ids == "", _WILDCARD_INDEX, indices)
    if indices.max() < 0 and indices.min() == _UNKNOWN_INDEX:
        example_id = ids[int(indices.argmin())][:60]
        raise InputError(
            t"{path}: none of its {column}s, such as '{example_id}', is in the fitted world, which "
            t"has {format_count(len(known_ids), column)} with the log's own ids."
        )
    return np.asarray(indices[rows[column].cat.codes])


def _encode_keys(user_indices: Ints | int, scene_indices: Ints | int, items: Ints) -> Ints:
    """Combine the indices into int64 keys. Adding 1 makes `_WILDCARD_INDEX` non-negative."""
    user_scene_keys = (user_indices + np.int64(1)) * _SCENE_RADIX + scene_indices + 1
    return np.asarray(user_scene_keys * _ITEM_RADIX + items)


def _build_layers(table: pd.DataFrame) -> list[_ScoreLayer]:
    """Split `table` into layers, from the least specific to the most specific."""
    layers = []
    for (has_user, has_scene), rows in table.groupby([table["user"] >= 0, table["scene"] >= 0]):
        keys = _encode_keys(*(rows[column].to_numpy() for column in ("user", "scene", "item")))
        order = np.argsort(keys)
        scores = rows["score"].to_numpy()[order]
        layers.append(_ScoreLayer(bool(has_user), bool(has_scene), keys[order], scores))
    return layers


def _measure_coverage(
    table: pd.DataFrame, world: World, is_unscored_user: Bools, unused_row_count: int
) -> ScoreCoverage:
    period = Period.create_experiment(world.scenario)
    online_scenes = np.flatnonzero(world.calendar.is_online_during(period))
    offered_items = np.setdiff1d(world.catalog.pool[online_scenes], [NO_ITEM])
    unscored_scene_count = 0
    if not table["scene"].eq(_WILDCARD_INDEX).any():
        unscored_scene_count = np.setdiff1d(online_scenes, table["scene"]).size
    return ScoreCoverage(
        unscored_item_count=np.setdiff1d(offered_items, table["item"].unique()).size,
        item_count=offered_items.size,
        unscored_user_count=0 if is_unscored_user.all() else int(is_unscored_user.sum()),
        user_count=len(is_unscored_user),
        unscored_scene_count=unscored_scene_count,
        unused_row_count=unused_row_count,
    )
