"""Reading stored results: their kind, damage, lookup and provenance."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import cygnet
from cygnet.analysis.notices.runs import RunNotice
from cygnet.cli import app
from cygnet.store.lookup import list_run_directories
from cygnet.store.manifest import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "stored"
CURRENT_STORE = FIXTURES / f"format-{FORMAT_VERSION}"


@pytest.fixture(params=["format-1", CURRENT_STORE.name])
def run_directory(request, tmp_path):
    """A copy of a stored simulation, in the oldest and in the current format."""
    run = cygnet.open_run("simulated", FIXTURES / request.param)
    return shutil.copytree(run.path, tmp_path / "copy")


def test_summary_file_equals_the_json_output(small_run):
    output = json.loads(small_run.to_json())
    summary = json.loads((small_run.path / "summary.json").read_bytes())
    assert output == {"run": str(small_run.path), **summary}
    assert summary["answer"]["text"]
    assert cygnet.open_run(small_run.path).report == small_run.report


@pytest.mark.parametrize(
    ("file_name", "text", "message"),
    [
        ("summary.json", "{", "the run is damaged"),
        ("design.json", "{}", "the run is damaged"),
        ("sessions.parquet", "PAR1", "the run is damaged"),
        ("users.parquet", "", "the run is damaged"),
        ("manifest.json", "[]", "manifest.json is damaged"),
        ("manifest.json", '{"format": 99}', "newer Cygnet"),
    ],
)
def test_unreadable_file_is_reported(file_name, text, message, run_directory):
    (run_directory / file_name).write_text(text)
    with pytest.raises(cygnet.InputError, match=message):
        cygnet.open_run(run_directory).breakdown()


def test_flipped_bit_is_reported_as_damage(run_directory):
    path = run_directory / "sessions.parquet"
    chunk = pq.read_metadata(path).row_group(0).column(2)
    content = bytearray(path.read_bytes())
    content[chunk.data_page_offset + chunk.total_compressed_size - 1] ^= 1
    path.write_bytes(content)
    with pytest.raises(cygnet.InputError, match="damaged"):
        cygnet.open_run(run_directory).breakdown()


@pytest.mark.parametrize(
    "corrupt_text",
    [
        lambda text: text[: text.index("\nfleet:")],
        lambda text: text[:-2],
        lambda text: text[: len(text) // 3] + "[",
        lambda text: text.replace("  loyalty: 0.5\n", ""),
    ],
)
def test_truncated_scenario_file_is_rejected(corrupt_text, run_directory):
    path = run_directory / "scenario.yaml"
    path.write_text(corrupt_text(path.read_text("utf-8")), "utf-8")
    with pytest.raises(cygnet.InputError, match="truncated"):
        cygnet.open_run(run_directory)


def test_open_run_survives_a_change_of_working_directory(run_directory, monkeypatch):
    monkeypatch.chdir(run_directory.parent)
    run = cygnet.open_run("copy")
    monkeypatch.chdir(run_directory)
    assert len(run.sessions) > len(run.hours) > 0


def test_misspelt_run_name_gets_a_suggestion():
    with pytest.raises(cygnet.InputError, match="Did you mean 'simulated'"):
        cygnet.open_run("simluated", CURRENT_STORE)


@pytest.mark.parametrize("store", sorted(FIXTURES.iterdir()), ids=lambda store: store.name)
def test_run_and_sweep_are_not_mistaken_for_each_other(store):
    (sweep_directory,) = (store / "sweeps").iterdir()
    with pytest.raises(cygnet.InputError, match="expected a run directory, found a sweep"):
        cygnet.replay(sweep_directory)
    with pytest.raises(cygnet.InputError, match="expected a sweep directory, found a run"):
        cygnet.open_sweep(cygnet.open_run("simulated", store).path)


def test_show_warns_that_a_sweep_is_stale():
    (path,) = (FIXTURES / "format-1" / "sweeps").iterdir()
    output = CliRunner().invoke(app, ["show", str(path)], catch_exceptions=False).stdout
    assert "Not yet known" in output
    assert "has changed since this result was stored" in output


@pytest.mark.parametrize(
    ("edit_manifest", "expected_codes"),
    [
        (lambda manifest: None, []),
        (lambda manifest: manifest.update(code="other"), [RunNotice.CODE_CHANGED]),
        (lambda manifest: manifest["packages"].update(numpy="1.0"), [RunNotice.LIBRARIES_CHANGED]),
    ],
)
def test_replay_reports_changed_code_or_library(edit_manifest, expected_codes, tmp_path, capsys):
    scenario = {"replicates": 1, "days": 1, "users": {"count": 20}}
    run = cygnet.run(scenario | {"arms": {"a": {"cloud": "random"}}}, out=tmp_path, workers=1)
    manifest_path = run.path / "manifest.json"
    manifest = json.loads(manifest_path.read_bytes())
    edit_manifest(manifest)
    manifest_path.write_text(json.dumps(manifest))
    replay = cygnet.replay(run.path, out=tmp_path, workers=1)
    assert [notice.code for notice in replay.report.changes.notices] == expected_codes
    replay.print()
    assert ("changed between the runs" in capsys.readouterr().out) == bool(expected_codes)
    assert cygnet.open_run("scenario", tmp_path).path == replay.path


def test_names_cannot_escape_the_store(small_run, tmp_path):
    store = tmp_path / "a" / "b" / "runs"
    arms = {"../../arm": {"policy": "device"}}
    changes = {"name": "../../run", "arms": arms, "users.count": 20, "days": 1}
    run = cygnet.replay(small_run, changes, out=store, workers=1)
    cygnet.export(run, "../../arm", out=store, workers=1)
    log = pd.DataFrame({"arm": ["a", "b"], "click": [0, 1]})
    cygnet.analyze(log, "a", name="../../log", out=store)
    assert len(list_run_directories(store)) == 2
    assert all(store in path.parents for path in tmp_path.rglob("*") if path.is_file())
