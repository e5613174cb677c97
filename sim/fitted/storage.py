"""The data of a fitted world, and its directory, whose files docs/calibration.md lists.

The field names of `ObservedFeatures` and `LatentEffects` are stored as tensor names, and those of
`FittedWorldManifest` as JSON keys.
"""

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import safetensors.numpy
from pydantic import BaseModel

from scenarios.errors import InputError
from scenarios.messages import Parameter
from scenarios.world import FittedWorldSettings
from sim.arrays import Floats, Ints

FITTED_FORMAT_VERSION = 1
_MANIFEST_FILE = "contents.json"
_ITEMS_FILE = "items.parquet"
_USERS_FILE = "people.parquet"
_OBSERVED_FILE = "visible.safetensors"
_SAMPLE_FILE_TEMPLATE = "draw-{}.safetensors"


class ObservedFeatures(NamedTuple):
    """The features that are computed directly from the log, which rankers may use.

    The `stock*` fields store each scene's item pool in compressed sparse row (CSR) form.
    """

    category: Ints  # [items]
    attributes: Floats  # [items, attributes]
    shown: Ints  # [items], impression counts
    clicks: Ints  # [items], click counts
    audience: Floats  # [categories, A], as in `Catalog.audience`
    profile: Floats  # [source users, profile size]
    sessions: Ints  # [source users], session counts in ascending order
    stock: Ints  # all scenes' items concatenated, by descending impressions within a scene
    stock_starts: Ints  # [scenes + 1], each scene's offset into `stock`
    stock_shown: Ints  # the item's impression count in the scene
    stock_held: Floats  # the fraction of the scene's feeds that are known to have included the item
    stock_rank: Floats  # how early the item appeared in those feeds, as a z-score


class LatentEffects(NamedTuple):
    """The hidden terms of the log-odds of a click, and of an order given a click (`*_order`)."""

    item: Floats  # [items]
    item_factors: Floats  # [items, rank]
    user: Floats  # [source users]
    user_factors: Floats  # [source users, rank]
    user_category: Floats  # [source users, categories]
    scene: Floats  # [scenes]
    scene_factors: Floats  # [scenes, rank]
    scene_category: Floats  # [scenes, categories]
    item_order: Floats  # [items]
    user_order: Floats  # [source users]
    scene_order: Floats  # [scenes]


class FittedWorldManifest(BaseModel):
    """The content of contents.json: the names, the scalar parameters and the file hashes."""

    format: int = FITTED_FORMAT_VERSION
    scenes: list[str]
    categories: list[str]
    steadiness: float  # the correlation of `stock_rank` with the logging ranker's scores
    thin_below: int  # An item with fewer impressions than this has low support.
    fitted: dict[str, float]  # the `behaviour` settings, as `calibrate` wrote them to the scenario
    drawn: list[dict[str, float]]  # the same settings in each posterior sample
    files: dict[str, str] = {}  # the truncated SHA-256 of each other file, by name


@dataclass(frozen=True)
class FittedWorldData:
    """Everything that `calibrate` estimates from a log with items."""

    manifest: FittedWorldManifest
    items: pd.DataFrame
    source_users: pd.DataFrame
    observed: ObservedFeatures
    posterior_samples: dict[int, LatentEffects]  # by sample index

    def write(self, directory: Path) -> str:
        """Create the directory, accessible only to its owner, and return its `learned.digest`."""
        content_by_name = {
            _ITEMS_FILE: self.items.to_parquet(index=False),
            _USERS_FILE: self.source_users.to_parquet(index=False),
            _OBSERVED_FILE: _serialize_arrays(self.observed),
        }
        for sample_index, effects in self.posterior_samples.items():
            content_by_name[_SAMPLE_FILE_TEMPLATE.format(sample_index)] = _serialize_arrays(effects)
        hashes = {name: _hash_content(content) for name, content in content_by_name.items()}
        manifest = self.manifest.model_copy(update={"files": hashes})
        content_by_name[_MANIFEST_FILE] = manifest.model_dump_json(indent=1).encode()
        directory.mkdir(mode=0o700)
        for name, content in content_by_name.items():
            (directory / name).write_bytes(content)
        return _hash_content(content_by_name[_MANIFEST_FILE])

    @classmethod
    def read(cls, settings: FittedWorldSettings, seed: int) -> FittedWorldData:
        """Verify and read a fitted world, with only the posterior sample that `seed` selects."""
        manifest = load_verified_manifest(settings)
        directory = Path(settings.folder or "")
        sample_index = seed % len(manifest.drawn)
        sample = _load_arrays(directory / _SAMPLE_FILE_TEMPLATE.format(sample_index))
        effects = {name: array.astype(np.float32) for name, array in sample.items()}
        return cls(
            manifest=manifest,
            items=pd.read_parquet(directory / _ITEMS_FILE),
            source_users=pd.read_parquet(directory / _USERS_FILE),
            observed=ObservedFeatures(**_load_arrays(directory / _OBSERVED_FILE)),
            posterior_samples={sample_index: LatentEffects(**effects)},
        )


def load_verified_manifest(settings: FittedWorldSettings) -> FittedWorldManifest:
    """Return the manifest in `settings.folder`, after verifying the hashes of all its files.

    Raises:
        InputError: The directory is missing, has changed, or has a newer format.
    """
    directory = Path(settings.folder or "")
    if not directory.is_dir():
        override = Parameter("changes", {"learned.folder": "PATH"})
        raise InputError(
            t"learned.folder: {directory} is missing. Restore it, or give its new path with "
            t"{override}."
        )
    try:
        file_stats = tuple(
            (path.name, path.stat().st_mtime_ns, path.stat().st_size)
            for path in directory.iterdir()
        )
        return _verify_directory(directory, settings.digest, file_stats)
    except OSError as error:
        cause = f"{Path(error.filename).name} cannot be read ({error.strerror})"
        raise _make_changed_error(directory, cause) from None


@lru_cache(maxsize=8)
def _verify_directory(
    directory: Path, digest: str | None, file_stats: object
) -> FittedWorldManifest:
    """Check the hashes and return the manifest. `file_stats` is only part of the cache key."""
    manifest_json = (directory / _MANIFEST_FILE).read_bytes()
    if digest != _hash_content(manifest_json):
        raise _make_changed_error(
            directory, "it is not the fitted world that this scenario was calibrated with"
        )
    if json.loads(manifest_json)["format"] > FITTED_FORMAT_VERSION:
        raise InputError(t"{directory}: was written by a newer Cygnet. Upgrade to open it.")
    manifest = FittedWorldManifest.model_validate_json(manifest_json)
    for name, expected_hash in manifest.files.items():
        if _hash_content((directory / Path(name).name).read_bytes()) != expected_hash:
            raise _make_changed_error(directory, f"{name} is not as it was written")
    return manifest


def _make_changed_error(directory: Path, cause: str) -> InputError:
    return InputError(
        t"learned.folder: {directory} has changed: {cause}. Restore it, or calibrate again."
    )


def _serialize_arrays(arrays: ObservedFeatures | LatentEffects) -> bytes:
    return safetensors.numpy.save(
        {name: np.ascontiguousarray(array) for name, array in arrays._asdict().items()}
    )


def _load_arrays(path: Path) -> dict[str, np.ndarray]:
    return safetensors.numpy.load(path.read_bytes())


def _hash_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
