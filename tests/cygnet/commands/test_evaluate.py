"""`evaluate`, on a scenario and on a log."""

import json

import numpy as np
import pandas as pd
import pytest

import cygnet
from cygnet.analysis.notices.evaluation import EvaluationNotice
from cygnet.stats.missing_reasons import MissingReason


@pytest.fixture(scope="module")
def log():
    """Return a log in which red items have a CTR of 50% and others 10%. The best AUC is 31/42."""
    rng = np.random.default_rng(0)
    row_count = 20_000
    items = rng.integers(200, size=row_count)
    return pd.DataFrame(
        {
            "user": rng.integers(500, size=row_count),
            "item": items,
            "scene": rng.choice(list("abcdefghij"), row_count),
            "time": 1.8e9 + np.arange(row_count),
            "click": rng.random(row_count) < np.where(items % 2, 0.5, 0.1),
            "colour": np.where(items % 2, "red", "blue"),
            "price": items * 1.5,
            "age": rng.integers(18, 80, row_count),
        }
    )


def test_oracle_outperforms_trained_models_which_outperform_random(small_run, capsys):
    result = cygnet.evaluate(small_run.scenario, models=["swan", "ple", "oracle", "random"])
    models = json.loads(result.to_json())["models"]
    for metric in ("auc", "cold_auc"):
        assert models["oracle"][metric] > models["swan"][metric] > 0.6
    random_auc = result.models["random"].intervals["auc"]
    assert random_auc.low < 0.5 < random_auc.high
    assert result.table.calibration["ple"] == pytest.approx(1, abs=0.15)
    result.print()
    assert f"{models['swan']['cold_auc']:.4f}" in capsys.readouterr().out


def test_model_trained_on_a_log_reaches_the_best_possible_auc(log):
    result = cygnet.evaluate(
        log,
        models=["dnn"],
        user_columns=["age"],
        item_columns=["colour", "price"],
        cold_scenes=["a", "b"],
        workers=1,
    )
    assert result.test_rows == 5_000
    assert result.cold_scenes == ["a", "b"]
    model = result.models["dnn"]
    assert [model.auc, model.cold_auc] == pytest.approx([31 / 42, 31 / 42], abs=0.03)


def test_log_without_cold_scenes_gives_a_warning_and_no_cold_auc(log):
    result = cygnet.evaluate(log[:2_000].assign(scene="a"), models=["dnn"], workers=1)
    assert EvaluationNotice.NO_COLD_TEST_SCENES in [notice.code for notice in result.notices]
    assert len(result.warnings) == len(result.notices)
    cold_auc = result.models["dnn"].intervals["cold_auc"]
    assert cold_auc.reason_code == MissingReason.UNDEFINED_MODEL_METRIC
    assert cold_auc.reason


@pytest.mark.parametrize(
    ("arguments", "parameter", "message"),
    [
        ({"models": ["swam"]}, "models", "Did you mean 'swan'"),
        ({"models": ["oracle"]}, "models", "needs a scenario"),
        ({"cold_scenes": ["z"]}, "cold_scenes", "no scene 'z'"),
        ({"test_from": "2040-01-01"}, None, " 0 test rows"),
        ({"test_from": "tomorrow"}, "test_from", "tomorrow"),
        ({"changes": {"days": 3}}, "changes", "does not apply to a log"),
    ],
)
def test_invalid_argument_is_rejected(arguments, parameter, message, log):
    with pytest.raises(cygnet.InputError, match=message) as exception_info:
        cygnet.evaluate(log, **arguments)
    assert exception_info.value.parameter == parameter


def test_misspelled_feature_column_gets_a_suggestion(log):
    with pytest.raises(cygnet.InputError, match="Did you mean 'colour'"):
        cygnet.evaluate(log, item_columns=["color"])


def test_log_argument_is_rejected_for_a_scenario():
    with pytest.raises(cygnet.InputError, match="only to a log") as exception_info:
        cygnet.evaluate("quick", cold_scenes=["a"])
    assert exception_info.value.parameter == "cold_scenes"


def test_aggregated_rows_are_rejected(log):
    with pytest.raises(cygnet.InputError, match="one row per impression"):
        cygnet.evaluate(log.assign(impressions=50))
