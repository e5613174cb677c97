"""The disk cache, which stores each trained model or simulated rollout in one safetensors file.

A file's name has a hash of the entry's key, the training code and the libraries' versions, so a
change to any of them is a cache miss.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any, get_type_hints

import filelock
import numpy as np
import platformdirs
import safetensors.numpy

from cygnet.store.directories import allocate_temporary_path, ensure_writable
from cygnet.store.versions import compute_training_version
from scenarios.errors import InputError, translate_write_errors

SIMULATION_PREFIX = "simulation-"
"""The file name prefix of simulation results, which are larger and cheaper than models."""
_MAX_SIMULATION_SHARE = 0.5
_CHECKSUM_TENSOR_NAME = "checksum"
_HASH_LENGTH = 32
_LOCK_POLL_INTERVAL_S = 0.2
_DEFAULT_SIZE_LIMIT_GB = "2"
_UNWRITABLE_CACHE_HINT = "Set CYGNET_CACHE to another directory."


@dataclass(frozen=True)
class BytesEntry:
    """A cache entry that holds the content of one file."""

    content: bytes


class DiskCache:
    """A disk cache of dataclasses whose fields are arrays, bytes, numbers or such dataclasses.

    The environment variables CYGNET_CACHE and CYGNET_CACHE_GB set its directory and its size limit.
    A corrupt entry is a cache miss. The names of this object's files start with `file_prefix`.
    """

    def __init__(self, file_prefix: str = "") -> None:
        self._file_prefix = file_prefix
        configured_directory = os.environ.get("CYGNET_CACHE")
        self._is_default_directory = not configured_directory
        self.directory = Path(configured_directory or platformdirs.user_cache_dir("cygnet"))
        size_limit_gb = os.environ.get("CYGNET_CACHE_GB") or _DEFAULT_SIZE_LIMIT_GB
        if not re.fullmatch(r"\d*\.?\d+", size_limit_gb):
            raise InputError(
                f"CYGNET_CACHE_GB: expected a number such as 0.5, got '{size_limit_gb}'."
            )
        self._max_bytes = float(size_limit_gb) * 1e9

    def get_or_create[Entry](
        self,
        entry_type: type[Entry],
        key: str,
        create_entry: Callable[[], Entry],
        on_wait: Callable[[], None],
    ) -> Entry:
        """Load the entry for `key`, or else call `create_entry` and save its result.

        A file lock lets only one thread or process create an entry. The others call `on_wait`
        repeatedly until they can load it. If the default directory is not writable, the entry is
        created but not saved.

        Raises:
            InputError: CYGNET_CACHE is not writable, or the disk is full.
        """
        if (entry := self.load(entry_type, key)) is not None:
            return entry
        try:
            ensure_writable(self.directory, _UNWRITABLE_CACHE_HINT)
        except InputError:
            if not self._is_default_directory:
                raise
            return create_entry()
        lock = self._acquire_lock(self._get_path(entry_type, key).stem, on_wait)
        try:
            entry = self.load(entry_type, key)
            if entry is None:
                entry = create_entry()
                self.save(entry, key)
            return entry
        finally:
            lock.release()

    def get_or_create_bytes(self, key: str, create_content: Callable[[], bytes]) -> bytes:
        """Load the bytes for `key`, or else call `create_content` and save its result."""
        entry = self.get_or_create(
            BytesEntry, key, lambda: BytesEntry(create_content()), on_wait=lambda: None
        )
        return entry.content

    def load[Entry](self, entry_type: type[Entry], key: str) -> Entry | None:
        """Return the entry for `key`, or None if it is missing or corrupt."""
        path = self._get_path(entry_type, key)
        try:
            arrays = safetensors.numpy.load(path.read_bytes())
        except OSError, safetensors.SafetensorError:
            return None
        with suppress(OSError):  # The cache may be read-only.
            os.utime(path)  # Eviction orders the entries by modification time.
        checksum = arrays.pop(_CHECKSUM_TENSOR_NAME, None)
        if checksum is None or not np.array_equal(checksum, _compute_checksum(arrays)):
            return None
        return _unpack_entry(entry_type, arrays)

    def save(self, entry: object, key: str) -> None:
        """Write `entry` atomically, and evict entries if the cache exceeds its size limit.

        A deleted cache directory is created again. If it is deleted during the write, the entry is
        not saved.

        Raises:
            InputError: The directory is not writable, or the disk is full.
        """
        arrays = dict(_pack_entry(entry))
        arrays[_CHECKSUM_TENSOR_NAME] = _compute_checksum(arrays)
        with (
            translate_write_errors(self.directory, _UNWRITABLE_CACHE_HINT),
            suppress(FileNotFoundError),
            allocate_temporary_path(self.directory) as temporary_path,
        ):
            self.directory.mkdir(parents=True, exist_ok=True)
            temporary_path.write_bytes(safetensors.numpy.save(arrays))
            temporary_path.replace(self._get_path(type(entry), key))
        self._evict_entries()

    def _acquire_lock(self, name: str, on_wait: Callable[[], None]) -> filelock.BaseFileLock:
        lock = filelock.FileLock(self.directory / "locks" / name)
        while True:
            with (
                translate_write_errors(self.directory, _UNWRITABLE_CACHE_HINT),
                suppress(filelock.Timeout, FileNotFoundError),  # The directory may be deleted.
            ):
                lock.acquire(timeout=_LOCK_POLL_INTERVAL_S)
            if lock.is_locked:
                return lock
            on_wait()

    def _evict_entries(self) -> None:
        """Delete the least recently used entries beyond the size limit, and no other files.

        Simulation results may take only `_MAX_SIMULATION_SHARE` of the limit, so that those of one
        large run cannot evict its models.
        """
        stat_by_path = {}
        for path in self.directory.glob(f"*-{'[0-9a-f]' * _HASH_LENGTH}.safetensors"):
            with suppress(OSError):  # Another process may be evicting entries too.
                stat_by_path[path] = path.stat()
        free_bytes = self._max_bytes
        free_simulation_bytes = _MAX_SIMULATION_SHARE * self._max_bytes
        for path in sorted(stat_by_path, key=lambda path: -stat_by_path[path].st_mtime_ns):
            size = stat_by_path[path].st_size
            simulation_size = size if path.name.startswith(SIMULATION_PREFIX) else 0
            if size <= free_bytes and simulation_size <= free_simulation_bytes:
                free_bytes -= size
                free_simulation_bytes -= simulation_size
            else:
                with suppress(OSError):
                    path.unlink()

    def _get_path(self, entry_type: type, key: str) -> Path:
        key_hash = hashlib.sha256(f"{compute_training_version()}{key}".encode()).hexdigest()
        stem = f"{self._file_prefix}{entry_type.__name__}-{key_hash[:_HASH_LENGTH]}"
        return self.directory / f"{stem}.safetensors"


def compute_entry_hash(entry: object) -> str:
    """Return a hash of the content of a dataclass that the cache can store."""
    return _compute_checksum(dict(_pack_entry(entry))).tobytes().hex()


def _compute_checksum(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode() + array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


def _pack_entry(entry: object, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Yield each field of a dataclass as a named array. Nested fields have dotted names."""
    for name, value in vars(entry).items():
        if is_dataclass(value):
            yield from _pack_entry(value, f"{prefix}{name}.")
        elif isinstance(value, bytes):
            yield prefix + name, np.frombuffer(value, np.uint8)
        else:
            yield prefix + name, np.ascontiguousarray(value)


def _unpack_entry[Entry](
    entry_type: type[Entry], arrays: Mapping[str, np.ndarray], prefix: str = ""
) -> Entry:
    """Invert `_pack_entry`, using the type annotations of `entry_type`."""
    values: dict[str, Any] = {}
    for name, field_type in get_type_hints(entry_type).items():
        if isinstance(field_type, type) and is_dataclass(field_type):
            values[name] = _unpack_entry(field_type, arrays, f"{prefix}{name}.")
        elif field_type is bytes:
            values[name] = arrays[prefix + name].tobytes()
        elif field_type in (int, float):
            values[name] = arrays[prefix + name].item()
        else:
            values[name] = arrays[prefix + name]
    return entry_type(**values)
