"""The adjustments to Streamlit's private modules."""

from pathlib import PurePosixPath

import pytest
from streamlit.runtime import media_file_manager
from streamlit.runtime.media_file_storage import MediaFileStorageError
from streamlit.runtime.memory_media_file_storage import MemoryMediaFileStorage

from dashboard import streamlit_internals


def test_generated_download_survives_script_runs_until_its_lifetime_ends(monkeypatch):
    # This restores the original class after the test.
    monkeypatch.setattr(
        media_file_manager, "MediaFileMetadata", media_file_manager.MediaFileMetadata
    )
    streamlit_internals.retain_downloads()
    storage = MemoryMediaFileStorage("/media")
    manager = media_file_manager.MediaFileManager(storage)
    url = manager.execute_deferred(manager.add_deferred(lambda: b"a,b", "text/csv", "1", "a.csv"))

    def fetch_after_script_runs():
        for _ in range(3):
            manager.remove_orphaned_files()
        return storage.get_file(PurePosixPath(url).name).content

    assert fetch_after_script_runs() == b"a,b"
    monkeypatch.setattr(streamlit_internals, "_MIN_DOWNLOAD_LIFETIME_S", 0)
    with pytest.raises(MediaFileStorageError):
        fetch_after_script_runs()
