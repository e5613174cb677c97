"""Every code has one wording, and no result depends on that wording."""

import importlib
import pkgutil
from collections import Counter
from enum import EnumType

import cygnet
from cygnet.analysis import notices
from cygnet.display import messages
from cygnet.display.messages.reasons import REASON_TEMPLATES
from cygnet.stats.missing_reasons import MissingReason


def import_submodules(package):
    return [
        importlib.import_module(module.name)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    ]


def list_notice_codes():
    """Return the value of each member of each notice enum. An alias repeats its value."""
    return [
        member.value
        for module in import_submodules(notices)
        for enum in vars(module).values()
        if isinstance(enum, EnumType) and enum.__module__ == module.__name__
        for member in enum.__members__.values()
    ]


def test_notice_codes_are_unique_across_all_enums():
    code_counts = Counter(list_notice_codes())
    assert code_counts
    assert [code for code, count in code_counts.items() if count > 1] == []


def test_every_notice_code_has_exactly_one_formatter():
    codes = set(list_notice_codes())
    formatter_counts = Counter(
        code
        for module in import_submodules(messages)
        for code in getattr(module, "NOTICE_FORMATTERS", ())
    )
    assert dict(formatter_counts) == dict.fromkeys(codes, 1)
    assert messages.NOTICE_FORMATTERS.keys() == codes


def test_every_missing_reason_has_a_template():
    assert REASON_TEMPLATES.keys() == set(MissingReason)


def test_rewording_a_reason_changes_only_the_text_of_a_stored_run(make_revenue_run, monkeypatch):
    original_run = make_revenue_run({"b": (1.1, 1)})
    original_arm = original_run.report.arms["b"]
    original_result = original_arm.metrics["revenue"]
    assert original_result.cuped_lift.reason == REASON_TEMPLATES[MissingReason.NO_PRE_PERIOD]
    assert original_result.decision_lift.value > 0
    assert original_arm.verdict.outcome == "better"

    monkeypatch.setitem(REASON_TEMPLATES, MissingReason.NO_PRE_PERIOD, "another wording")
    reopened_run = cygnet.open_run(original_run.path)
    # `view` computes the verdict again, from the stored lifts.
    for run in (reopened_run, reopened_run.view()):
        arm = run.report.arms["b"]
        assert arm.metrics["revenue"].cuped_lift.reason == "another wording"
        assert arm.metrics["revenue"].decision_lift == original_result.decision_lift
        assert arm.verdict == original_arm.verdict
        assert run.report.answer == original_run.report.answer
