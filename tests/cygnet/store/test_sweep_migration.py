"""Every sentence that formats 1 to 3 stored for a sweep or a robustness check gets its code."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import cygnet
from cygnet.analysis.notices import create_notice
from cygnet.analysis.notices.runs import RunNotice
from cygnet.analysis.notices.tuning import TuningNotice
from cygnet.analysis.reports.sensitivity import RobustnessCheck, SensitivityReason
from cygnet.analysis.reports.sweep import FleetReason, RecommendationReason, SweepReport
from cygnet.cli import app
from cygnet.display.text import add_text
from cygnet.store.migrations.sweeps import migrate_robustness_check, migrate_sweep_summary

STORED_SWEEPS = sorted((Path(__file__).parents[1] / "stored").glob("format-[123]/sweeps/*"))
UNKNOWN_TEXT = "A sentence that no release wrote."
SHIP_TEXT = (
    "Ship random at ε = 0.1: it is the smallest ε that reaches 95% of the best sure gain among "
    "5 points within the limits (+2.13% clicks per user, p99 130 ms)"
)
SHIP_VALUES = {
    "fraction_of_best": 0.95,
    "point_count": 5,
    "gain": pytest.approx(0.0213),
    "p99_ms": 130,
}
NO_GAIN_TEXT = "Not yet known: no gain within the limits can be told from zero, so raise"
NET_VALUE_TEXT = (
    "8 GPUs, with paced at ε = 0.5: +200,000 a day (+160,000 to +240,000) over no re-fresh on 4."
)
LIFTS_TEXT = "clicks per user +1.00% at 0.2, +2.00% at 0.8."


def read_summary(directory):
    return json.loads((directory / "summary.json").read_bytes())


def migrate_summary(directory=STORED_SWEEPS[-1], warnings=(), **recommendation_fields):
    """Return the report of a stored sweep, with its stored text replaced before migration."""
    summary = read_summary(directory)
    summary["recommended"] |= recommendation_fields
    summary["warnings"] = list(warnings)
    version = json.loads((directory / "manifest.json").read_bytes())["format"]
    return add_text(SweepReport.model_validate(migrate_sweep_summary(version, summary)))


@pytest.mark.parametrize(
    ("version", "expected_code"),
    [
        (1, RecommendationReason.NO_SIGNIFICANT_GAIN),
        (2, RecommendationReason.NO_SIGNIFICANT_GAIN),
        (3, RecommendationReason.SHIP),
    ],
)
def test_stored_sweep_opens_with_codes(version, expected_code):
    directory = STORED_SWEEPS[version - 1]
    report = cygnet.open_sweep(directory).report
    assert report.recommended.reason_code == expected_code
    assert report.recommended.epsilon == read_summary(directory)["recommended"]["epsilon"]
    assert report.notices == [create_notice(TuningNotice.DEFAULT_SERVICE_TIMES)]
    assert "service times are defaults" in report.warnings[0]


@pytest.mark.parametrize(
    ("text", "expected_code", "expected_values", "expected_text"),
    [
        (f"{SHIP_TEXT}.", RecommendationReason.SHIP, SHIP_VALUES, "+2.13% clicks per user"),
        (
            f"{SHIP_TEXT}; whether ε = 0.05 would do as well is not yet known.",
            RecommendationReason.SHIP,
            SHIP_VALUES | {"alternative_epsilon": 0.05},
            "ε = 0.05",
        ),
        (
            "Ship no re-fresh: no ε above 0 is within the limits.",
            RecommendationReason.ALL_EXCEED_LIMITS,
            {},
            "within the limits.",
        ),
        (
            "Ship no re-fresh: no ε above 0 is within the limits, and ε = 1e-05 needs 12 GPUs.",
            RecommendationReason.ALL_EXCEED_LIMITS,
            {"smallest_epsilon": 1e-5, "gpus_needed": 12},
            "ε = 1e-05 needs 12 GPUs",
        ),
        (
            "Ship no re-fresh: every ε within the limits loses clicks.",
            RecommendationReason.ALL_LOSE_CLICKS,
            {},
            "loses clicks",
        ),
        (
            "Ship no re-fresh: every ε within the limits loses orders.",
            RecommendationReason.ALL_LOSE_ORDERS,
            {},
            "loses orders",
        ),
        (
            "Ship no re-fresh: no ε within the limits gains as much as 0.1% in clicks.",
            RecommendationReason.NO_RELEVANT_GAIN,
            {"margin": 0.001},
            "0.1%",
        ),
        (
            "Not yet known: sweep a real policy at an ε above 0.",
            RecommendationReason.NO_SHIPPABLE_POINT,
            {},
            "ε above 0",
        ),
        (
            f"{NO_GAIN_TEXT} users.count or days.",
            RecommendationReason.NO_SIGNIFICANT_GAIN,
            {"has_replicates": False, "losing_points": []},
            "users.count or days",
        ),
        (
            f"{NO_GAIN_TEXT} replicates. These may lose clicks: meta at ε = 0.1, paced at ε = 1.",
            RecommendationReason.NO_SIGNIFICANT_GAIN,
            {"has_replicates": True, "losing_points": [["meta", 0.1], ["paced", 1]]},
            "meta at ε = 0.1, paced at ε = 1.",
        ),
        (
            "No ε fits: even with no re-fresh, the limits need 12 GPUs.",
            RecommendationReason.FLEET_TOO_SMALL,
            {"gpus_needed": 12},
            "12 GPUs",
        ),
        (UNKNOWN_TEXT, RecommendationReason.STORED_TEXT, {"text": UNKNOWN_TEXT}, UNKNOWN_TEXT),
    ],
)
def test_stored_recommendation_gets_its_code(text, expected_code, expected_values, expected_text):
    recommendation = migrate_summary(reason=text).recommended
    assert recommendation.reason_code == expected_code
    assert recommendation.reason_values == expected_values
    assert recommendation.caveats == ()
    assert expected_text in recommendation.reason


@pytest.mark.parametrize(
    ("version", "text"),
    [
        (
            1,
            "No ε fits: p99 is 130 ms with no re-fresh, and no number of GPUs meets the limit, "
            "since over 1% of requests are slower or fail even when idle.",
        ),
        (
            3,
            "No ε fits, and no number of GPUs would do: with no re-fresh, p99 is 130 ms at 11:00 "
            "on day 1, and it breaks the limit even on an idle fleet.",
        ),
    ],
)
def test_stored_unreachable_limit_takes_its_latency_from_the_baseline(version, text):
    report = migrate_summary(STORED_SWEEPS[version - 1], reason=text)
    assert report.recommended.reason_code == RecommendationReason.LIMIT_UNREACHABLE
    assert f"{report.baseline.service.p99_ms:.0f} ms" in report.recommended.reason
    assert (" on day " in report.recommended.reason) == (version > 1)


@pytest.mark.parametrize(
    ("suffix", "expected_codes"),
    [
        (" This is for one world only.", [RunNotice.SINGLE_REPLICATE]),
        (
            " The lift comes from assumed tastes, and not from your log.",
            [RunNotice.ASSUMED_PREFERENCES],
        ),
        (
            " This is for one world only."
            " The lift comes from assumed tastes, and not from your log.",
            [RunNotice.SINGLE_REPLICATE, RunNotice.ASSUMED_PREFERENCES],
        ),
    ],
)
def test_stored_caveats_get_their_codes(suffix, expected_codes):
    recommendation = migrate_summary(reason=f"{SHIP_TEXT}.{suffix}").recommended
    assert recommendation.reason_code == RecommendationReason.SHIP
    assert [caveat.code for caveat in recommendation.caveats] == expected_codes


@pytest.mark.parametrize(
    ("text", "break_even", "expected_code", "expected_values", "expected_text"),
    [
        (
            f"The best fleet is {NET_VALUE_TEXT} Its extra GPUs stop paying below 0.00684 an "
            "order.",
            0.00684,
            FleetReason.PROFITABLE,
            {"baseline_gpus": 4},
            "0.00684",
        ),
        (
            f"The best fleet is {NET_VALUE_TEXT} It needs no extra GPU, so it pays at any order "
            "value.",
            0,
            FleetReason.PROFITABLE,
            {"baseline_gpus": 4},
            "no extra GPU",
        ),
        (
            f"Whether more GPUs pay is not yet known. The best fleet may be {NET_VALUE_TEXT} Its "
            "extra GPUs stop paying below 1.2 an order.",
            1.2,
            FleetReason.PROFIT_NOT_SIGNIFICANT,
            {"baseline_gpus": 4},
            "may be 8 GPUs",
        ),
        (
            "The best fleet is 8 GPUs, with no re-fresh: none pays below 1.2e+03 an order.",
            None,
            FleetReason.UNPROFITABLE,
            {"min_break_even": 1_200},
            "1.2e+03",
        ),
        (
            "The best fleet is not yet known: no gain in orders can be told from zero. No "
            "re-fresh needs 8 GPUs.",
            None,
            FleetReason.NO_SIGNIFICANT_ORDER_GAIN,
            {},
            "8 GPUs",
        ),
        (UNKNOWN_TEXT, None, FleetReason.STORED_TEXT, {"text": UNKNOWN_TEXT}, UNKNOWN_TEXT),
    ],
)
def test_stored_best_fleet_gets_its_code(
    text, break_even, expected_code, expected_values, expected_text
):
    estimate = {"value": 200_000, "low": 160_000, "high": 240_000, "reason": None}
    stored_fleet = {
        "policy": "paced",
        "epsilon": 0.5,
        "gpus": 8,
        "extra_orders": estimate,
        "net_value": estimate,
        "break_even": break_even,
        "reason": text,
    }
    best_fleet = migrate_summary(best_fleet=stored_fleet).recommended.best_fleet
    assert best_fleet.reason_code == expected_code
    assert best_fleet.reason_values == expected_values
    assert expected_text in best_fleet.reason


@pytest.mark.parametrize(
    ("text", "expected_notice"),
    [
        (
            "The cloud model is the oracle, which sees what no real system can.",
            create_notice(TuningNotice.ORACLE_CLOUD_MODEL),
        ),
        (
            "incidents: 2 left out, for a start after the test. Its first day is day 0.",
            create_notice(RunNotice.STARTS_AFTER_EXPERIMENT, setting="incidents", count=2),
        ),
        (UNKNOWN_TEXT, create_notice(RunNotice.STORED_TEXT, text=UNKNOWN_TEXT)),
    ],
)
def test_stored_warning_gets_its_code(text, expected_notice):
    report = migrate_summary(warnings=[text])
    assert report.notices == [expected_notice]
    assert len(report.warnings) == 1


@pytest.mark.parametrize(
    ("text", "expected_code", "expected_values"),
    [
        (
            f"The sign holds across scene relatedness: {LIFTS_TEXT}",
            SensitivityReason.SIGN_HOLDS,
            {},
        ),
        (
            f"The sign holds across scene relatedness: {LIFTS_TEXT} A real test of about 12,000 "
            "users over 1 day would confirm the smallest.",
            SensitivityReason.SIGN_HOLDS,
            {"users_needed": 12_000, "days": 1},
        ),
        (
            f"The sign flips across scene relatedness: {LIFTS_TEXT}",
            SensitivityReason.SIGN_FLIPS,
            {},
        ),
        (
            f"The sign cannot be told everywhere across scene relatedness: {LIFTS_TEXT}",
            SensitivityReason.SIGN_UNCERTAIN,
            {},
        ),
        (
            "This tests nothing, as scene relatedness has no effect on this lift here: "
            f"{LIFTS_TEXT}",
            SensitivityReason.NO_EFFECT,
            {},
        ),
        (
            f"This tests nothing, as there is one value: {LIFTS_TEXT}",
            SensitivityReason.SINGLE_VALUE,
            {},
        ),
        (UNKNOWN_TEXT, SensitivityReason.STORED_TEXT, {"text": UNKNOWN_TEXT}),
    ],
)
def test_stored_robustness_check_gets_its_code(text, expected_code, expected_values):
    lifts = {"0.2": {"value": 0.01}, "0.8": {"value": 0.02}}
    stored = {"holds": expected_code == SensitivityReason.SIGN_HOLDS, "lifts": lifts, "text": text}
    check = add_text(RobustnessCheck.model_validate(migrate_robustness_check(stored)))
    assert check.reason_code == expected_code
    assert check.reason_values == expected_values
    assert expected_values.get("text", LIFTS_TEXT) in check.text


def test_sweep_with_a_long_scores_path_opens(tmp_path):
    directory = shutil.copytree(STORED_SWEEPS[-1], tmp_path / "sweep")
    cloud_model = f"scores:{'directory/' * 25}scores.parquet"
    summary = read_summary(directory) | {"cloud": cloud_model}
    (directory / "summary.json").write_text(json.dumps(summary, indent=2))
    assert len(cloud_model) > 200
    assert cygnet.open_sweep(directory).report.cloud == cloud_model
    result = CliRunner().invoke(app, ["show", str(directory)], catch_exceptions=False)
    assert result.exit_code == 0
    assert "Ship random at ε = 0.1" in result.stdout
