"""`check_models`, with the check files that formats 1 to 3 stored without codes."""

import json
import shutil
from pathlib import Path

import pytest

import cygnet
from cygnet.analysis.notices import create_notice
from cygnet.analysis.notices.evaluation import EvaluationNotice
from cygnet.analysis.notices.runs import RunNotice
from cygnet.analysis.reports.evaluation import MODEL_METRIC_NAMES
from cygnet.results.model_checks import get_check_path, load_check_result
from cygnet.stats.missing_reasons import MissingReason

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
ESTIMATE = {"value": 0.7, "low": 0.6, "high": 0.8, "reason": None}


def create_missing_estimate(reason):
    return {"value": None, "low": None, "high": None, "reason": reason}


def create_old_uplift_report(outcome):
    return {
        "outcome": outcome,
        "auuc": ESTIMATE,
        "qini": [[0.0, 0.0], [1.0, 0.02]],
        "groups": [{"predicted": 0.5, "true": ESTIMATE}],
    }


OLD_INTERVALS = dict.fromkeys(MODEL_METRIC_NAMES, ESTIMATE) | {
    "cold_auc": create_missing_estimate(
        "it needs clicks and skips in such scenes, and a model of chances"
    )
}
OLD_CHECKS = {
    "auc": {
        "name": "simulated",
        "device": "cpu",
        "replicates": 1,
        "test_rows": 900,
        "cold_rows": 0,
        "cold_scenes": [],
        "warnings": ["No scene of the test is cold.", "An unknown warning."],
        "models": {
            "swan": {
                "label": "SwAN",
                **{name: estimate["value"] for name, estimate in OLD_INTERVALS.items()},
                "parameters": 1_000,
                "training_s": 2.5,
                "rows_per_s": 1e5,
                "intervals": OLD_INTERVALS,
                "gaps": OLD_INTERVALS,
            }
        },
    },
    "precision": {
        "files": {"int8": {"bytes": 9_000, "rerank_ms": 0.1, "ctr": None}},
        "ctr_lift": create_missing_estimate("no clicks in the control"),
    },
    "uplift": {
        "models": {
            "meta": create_old_uplift_report("clicks within 12 impressions"),
            "paced": create_old_uplift_report("clicks in the rest of the session"),
        }
    },
}


@pytest.fixture(params=[1, 2, 3])
def old_run(request, tmp_path):
    """Return a copy of a simulated run of each old format, with the checks of `OLD_CHECKS`."""
    (source,) = STORED_DIRECTORY.glob(f"format-{request.param}/simulated-*")
    run = cygnet.open_run(shutil.copytree(source, tmp_path / source.name))
    for name, check in OLD_CHECKS.items():
        get_check_path(run, name).write_text(json.dumps(check), "utf-8")
    return run


def test_check_migration_adds_codes_and_preserves_values(old_run):
    evaluation, precision, diagnosis = cygnet.check_models(old_run, *OLD_CHECKS).values()

    assert evaluation.notices == [
        create_notice(EvaluationNotice.NO_COLD_TEST_SCENES),
        create_notice(RunNotice.STORED_TEXT, text="An unknown warning."),
    ]
    assert len(evaluation.warnings) == 2
    model = evaluation.models["swan"]
    assert (model.auc, model.intervals["auc"].low) == (0.7, 0.6)
    assert model.gaps["cold_auc"].reason_code == MissingReason.UNDEFINED_MODEL_METRIC
    assert model.gaps["cold_auc"].reason

    assert precision.files["int8"].bytes == 9_000
    assert precision.ctr_lift.reason_code == MissingReason.NO_EVENTS_IN_CONTROL

    assert [report.horizon for report in diagnosis.models.values()] == [12, None]
    assert "12" in diagnosis.models["meta"].outcome
    assert diagnosis.qini["paced"].tolist() == [0, 0.02]

    for name, check in OLD_CHECKS.items():
        assert json.loads(get_check_path(old_run, name).read_bytes()) == check


def test_check_of_the_current_format_loads_unchanged_in_an_old_run(old_run):
    for name, result in cygnet.check_models(old_run, *OLD_CHECKS).items():
        get_check_path(old_run, name).write_text(result.model_dump_json(), "utf-8")
        assert load_check_result(old_run, name) == result


@pytest.mark.parametrize("old_run", [3], indirect=True)
@pytest.mark.parametrize("content", ['{"models": {"me', "[]", "{}", '{"models": 1, "warnings": 1}'])
def test_damaged_check_is_treated_as_missing(old_run, content):
    for name in OLD_CHECKS:
        get_check_path(old_run, name).write_text(content, "utf-8")
        assert load_check_result(old_run, name) is None


@pytest.mark.parametrize("old_run", [3], indirect=True)
def test_unknown_check_is_rejected(old_run):
    with pytest.raises(cygnet.InputError, match="Did you mean 'uplift'"):
        cygnet.check_models(old_run, "uplfit")
