"""Tests of the model cache's keys, checksums, locks and eviction."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cygnet.pipeline.cache import SIMULATION_PREFIX, BytesEntry, DiskCache
from cygnet.store import versions
from device.inference import TrainedDeviceModel
from scenarios.errors import InputError

ENTRY = TrainedDeviceModel(b"int8", b"fp32", np.arange(6, dtype=np.float32).reshape(3, 2))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Return a cache that holds only `ENTRY`, under the key "first"."""
    monkeypatch.setenv("CYGNET_CACHE", str(tmp_path))
    cache = DiskCache()
    cache.save(ENTRY, "first")
    return cache


def test_entry_is_loaded_only_by_its_own_key(cache):
    loaded = cache.load(TrainedDeviceModel, "first")
    assert loaded.int8 == b"int8"
    assert loaded.item_vectors.tolist() == ENTRY.item_vectors.tolist()
    assert cache.load(TrainedDeviceModel, "second") is None


def test_changed_training_version_is_a_cache_miss(cache, monkeypatch):
    monkeypatch.setattr("cygnet.pipeline.cache.compute_training_version", lambda: "edited")
    assert cache.load(TrainedDeviceModel, "first") is None


@pytest.mark.parametrize(
    "corrupt_content",
    [lambda content: content[:-3], lambda content: content[:-1] + b"?", lambda content: b""],
    ids=["truncated", "modified", "empty"],
)
def test_corrupt_entry_is_a_cache_miss_and_is_replaced(corrupt_content, cache):
    (path,) = cache.directory.iterdir()
    path.write_bytes(corrupt_content(path.read_bytes()))
    assert cache.load(TrainedDeviceModel, "first") is None
    assert cache.get_or_create(TrainedDeviceModel, "first", lambda: ENTRY, lambda: None) is ENTRY
    assert cache.load(TrainedDeviceModel, "first").int8 == b"int8"


def test_concurrent_requests_create_an_entry_once(cache):
    creation_started = threading.Event()
    second_thread_waited = threading.Event()

    def create_entry():
        creation_started.set()
        assert second_thread_waited.wait(60)
        return ENTRY

    with ThreadPoolExecutor() as executor:
        future = executor.submit(
            cache.get_or_create, TrainedDeviceModel, "new", create_entry, pytest.fail
        )
        creation_started.wait()
        loaded = cache.get_or_create(
            TrainedDeviceModel, "new", pytest.fail, second_thread_waited.set
        )
    assert future.result().int8 == loaded.int8 == b"int8"


def test_full_cache_evicts_the_least_recently_used_entry_and_no_other_file(cache, monkeypatch):
    (first_path,) = cache.directory.iterdir()
    monkeypatch.setenv("CYGNET_CACHE_GB", f"{2.5 * first_path.stat().st_size / 1e9:.12f}")
    unrelated_path = cache.directory / "my-model.safetensors"
    unrelated_path.write_bytes(bytes(9_999))
    cache = DiskCache()
    cache.save(ENTRY, "second")
    for path in cache.directory.iterdir():
        os.utime(path, (1, 1 if path == first_path else 2))

    cache.load(TrainedDeviceModel, "first")
    cache.save(ENTRY, "third")

    keys = ("first", "second", "third")
    assert [key for key in keys if cache.load(TrainedDeviceModel, key)] == ["first", "third"]
    assert unrelated_path.exists()


def test_simulation_results_take_half_of_the_limit_and_evict_no_model(cache, monkeypatch):
    (model_path,) = cache.directory.iterdir()
    os.utime(model_path, (1, 1))
    monkeypatch.setenv("CYGNET_CACHE_GB", f"{4.5 * model_path.stat().st_size / 1e9:.12f}")
    simulation_cache = DiskCache(SIMULATION_PREFIX)
    for key in "abcdef":
        simulation_cache.save(ENTRY, key)
    assert len(list(cache.directory.glob(f"{SIMULATION_PREFIX}*"))) == 2
    assert model_path.exists()


def test_entry_larger_than_the_limit_evicts_only_itself(cache, monkeypatch):
    monkeypatch.setenv("CYGNET_CACHE_GB", "0.00001")
    DiskCache().save(BytesEntry(bytes(20_000)), "large")
    assert cache.load(BytesEntry, "large") is None
    assert cache.load(TrainedDeviceModel, "first") is not None


def test_non_numeric_size_limit_is_rejected(monkeypatch):
    monkeypatch.setenv("CYGNET_CACHE_GB", "2GB")
    with pytest.raises(InputError, match="CYGNET_CACHE_GB"):
        DiskCache()


def test_deleting_the_directory_during_creation_loses_no_entry(cache):
    def create_entry():
        shutil.rmtree(cache.directory)
        return ENTRY

    assert cache.get_or_create(TrainedDeviceModel, "new", create_entry, pytest.fail) is ENTRY
    assert cache.load(TrainedDeviceModel, "new").int8 == b"int8"


@pytest.mark.parametrize("library", ["torch", "onnx", "onnxscript", "onnxruntime"])
def test_upgraded_library_is_a_cache_miss(library, cache, monkeypatch):
    get_version = versions.version
    monkeypatch.setattr(versions, "_compute_hash", versions._compute_hash.__wrapped__)
    assert cache.load(TrainedDeviceModel, "first") is not None
    monkeypatch.setattr(
        versions, "version", lambda name: "99" if name == library else get_version(name)
    )
    assert cache.load(TrainedDeviceModel, "first") is None
