"""Decide whether a result should fail a build."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from cygnet.analysis.metrics import AnalysisPlan
from cygnet.analysis.notices import Notice, create_notice
from cygnet.analysis.notices.runs import RunNotice
from cygnet.analysis.reports.run import ArmReport, Report
from scenarios.errors import InputError, format_suggestion
from scenarios.fields import Fraction

DEFAULT_MARGIN = "0.5%"


@dataclass(frozen=True)
class QualityGate:
    """The checks of `--fail-on`.

    Attributes:
        checks: Any of "worse" and "limits".
        margin: The relative loss that "worse" tolerates.
    """

    checks: Sequence[str]
    margin: float

    @classmethod
    def from_options(
        cls, checks: Sequence[str], margin: float | str, available_checks: Sequence[str]
    ) -> QualityGate:
        for check in checks:
            if check not in available_checks:
                suggestion = format_suggestion(check, available_checks)
                raise InputError(f"'{check}' cannot be checked here. {suggestion}", "checks")
        try:
            fraction = TypeAdapter(Fraction).validate_python(margin)
        except ValidationError:
            fraction = None
        # The text "0.1" is ambiguous between 0.1% and 10%.
        if fraction is None or (fraction and isinstance(margin, str) and "%" not in margin):
            raise InputError(f"write '{margin}' as a percentage, such as 0.5%.", "margin")
        return cls(checks, fraction)

    def list_failures(self, report: Report) -> list[Notice]:
        failures = []
        if "worse" in self.checks and not report.treatment_arms:
            failures.append(create_notice(RunNotice.GATE_SINGLE_ARM))
        for name, arm in report.arms.items():
            if "worse" in self.checks and name != report.control:
                failures += self._check_regressions(report.plan, arm)
            if "limits" in self.checks and arm.true_service:
                if arm.true_service.is_overloaded:
                    failures.append(create_notice(RunNotice.GATE_OVERLOAD, arm=arm.label))
                if arm.true_service.meets_p99_limit is False:
                    failures.append(create_notice(RunNotice.GATE_P99_LIMIT, arm=arm.label))
        return failures

    def _check_regressions(self, plan: AnalysisPlan, arm: ArmReport) -> Iterator[Notice]:
        lifts = arm.headline_lifts
        if arm.headline_verdict.outcome == "withheld":
            yield create_notice(RunNotice.GATE_WITHHELD, arm=arm.label)
        if all(lifts[name].value is None and not lifts[name].sign for name in plan.deciding):
            missing_lift = lifts[plan.deciding[0]].model_dump(mode="json")
            yield create_notice(RunNotice.GATE_NO_ESTIMATE, arm=arm.label, lift=missing_lift)

        checked_metrics = [*plan.deciding, *plan.guardrails]
        if len(plan.deciding) > 1 and lifts["clicks_per_user"].sign > 0:
            checked_metrics.remove("ctr")  # CTR also falls when users see more pages.
        for name in checked_metrics:
            metric, lift = plan.metrics[name], lifts[name]
            favourable_bound = lift.low if metric.less_is_better else lift.high
            exceeds_margin = favourable_bound is None or abs(favourable_bound) > self.margin
            if metric.orient_sign(lift.sign) < 0 and exceeds_margin:
                yield create_notice(
                    RunNotice.GATE_WORSE,
                    arm=arm.label,
                    metric=metric.label,
                    margin=self.margin,
                    lift=lift.model_dump(mode="json"),
                )
