"""`Run`: the result of `run`, `replay`, `analyze` and `open_run`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cygnet.analysis.breakdown import compute_breakdown
from cygnet.analysis.experiment_data import OVERALL, ExperimentData, validate_choice
from cygnet.analysis.latency_breakdown import compute_latency_breakdown
from cygnet.analysis.quality_gate import DEFAULT_MARGIN, QualityGate
from cygnet.analysis.report_builder import build_report
from cygnet.analysis.reports.latency import LatencyReport
from cygnet.analysis.reports.run import ArmReport, BreakdownReport, Report, SceneReport
from cygnet.display.messages import format_notices
from cygnet.display.page.html import render_report_html, render_summary_html
from cygnet.display.terminal.runs import print_run
from cygnet.display.text import add_text
from cygnet.results.breakdowns import Breakdown, LatencyBreakdown
from cygnet.results.frames import flatten_to_frame
from cygnet.stats.gini import estimate_lift_lorenz_curves
from cygnet.store.directories import delete_directory_atomically
from cygnet.store.manifest import Manifest
from cygnet.store.runs import RunDirectory, write_run
from scenarios.errors import InputError
from scenarios.schema import Scenario

if TYPE_CHECKING:
    from cygnet.display.charts.components import Chart

_MAX_TITLE_LENGTH = 100


@dataclass(frozen=True, repr=False)
class Run:
    """A stored experiment, simulated or real. Lifts are fractions: 0.05 is +5%.

    Tables are read from disk on first use, and raise `InputError` if the run is damaged.

    Attributes:
        path: The run's directory.
        manifest: Its format, its kind, and the versions of the code that produced it.
        scenario: The resolved scenario, or None for a real test.
        report: All that `--json` prints, as objects.
    """

    path: Path
    manifest: Manifest
    scenario: Scenario | None
    report: Report
    _directory: RunDirectory = field(compare=False)
    _filtered_experiment: ExperimentData | None = field(default=None, compare=False)

    @classmethod
    def read(cls, path: Path, report: Report | None = None) -> Run:
        """Open the directory `path`. A `report` that has its text saves reading summary.json."""
        directory = RunDirectory(path)
        report = report or add_text(directory.read_report())
        return cls(path, directory.manifest, directory.scenario, report, directory)

    @classmethod
    def create(
        cls,
        store: Path,
        manifest: Manifest,
        experiment: ExperimentData,
        report: Report,
        extra_tables: Mapping[str, pd.DataFrame] | None = None,
    ) -> Run:
        """Store a new run in `store`, and return it."""
        report = add_text(report)
        html = render_report_html(report, experiment.scenario)
        path = write_run(store, manifest, experiment, report, html, extra_tables or {})
        return cls.read(path, report)

    def __repr__(self) -> str:
        return f"Run('{self.path}', {self.report!r})"

    @property
    def trial(self) -> ExperimentData:
        """The experiment's tables. Its `metrics` and `slices` list the choices of `breakdown`."""
        return self._filtered_experiment or self._directory.experiment

    @cached_property
    def arms(self) -> pd.DataFrame:
        """One row for each arm. An estimate such as `lift` also has `lift_low` and `lift_high`."""
        frame = flatten_to_frame(ArmReport, list(self.report.arms.values()))
        return frame.set_axis(pd.Index(list(self.report.arms), name="arm"))

    @cached_property
    def scenes(self) -> pd.DataFrame:
        """One row for each scene and arm."""
        return flatten_to_frame(SceneReport, self.report.scenes)

    @cached_property
    def sessions(self) -> pd.DataFrame:
        """One row for each session, all in memory. The column `view` is "split" or "truth"."""
        frame = self.trial.sessions.to_frame(list(self.report.arms), self.calendar["scene"])
        return self._filter_users(frame)

    @property
    def calendar(self) -> pd.DataFrame:
        """When each scene of the experiment is online."""
        return self.trial.calendar

    @property
    def hours(self) -> pd.DataFrame:
        """A simulation's load, latency and mechanism counts, for each view, arm and hour."""
        self.require_scenario("`hours`")
        return self.trial.hours

    @cached_property
    def traces(self) -> pd.DataFrame:
        """Every impression of a few users, in each arm's full rollout of a simulation."""
        return self._filter_users(self._read_simulation_table("traces"))

    @cached_property
    def neighbours(self) -> pd.DataFrame:
        """Each scene's neighbours in SwAN's graph, with the number of key features they share."""
        return self._read_simulation_table("neighbours")

    @cached_property
    def experts(self) -> pd.DataFrame:
        """The share of users for whom SwAN selects each adaptive expert in each scene."""
        return self._read_simulation_table("experts")

    def breakdown(self, metric: str | None = None, by: str = OVERALL) -> Breakdown:
        """Return one metric's values and lifts in each group of a slice.

        Args:
            metric: One of `trial.metrics`. By default the view's metric, or else CTR.
            by: One of `trial.slices`, such as "scene", "day" or "network".

        Raises:
            InputError: The run has no such metric or slice.
        """
        report = self.report
        metric = metric or report.metric or ("ctr" if report.has_clicks else report.default_metric)
        arms = compute_breakdown(self.trial, metric, by, report.control)
        breakdown = BreakdownReport(
            metric=metric,
            definition=self.trial.metrics[metric],
            unit=report.unit,
            by=by,
            control=report.control,
            labels=report.arm_labels,
            name=report.name,
            arms=arms,
            notices=report.blocking_issues,
        )
        return Breakdown.from_report(breakdown)

    def who_waits(self) -> LatencyBreakdown:
        """Return each arm's gain, timeouts and p99 latency by network, by phone and by hour.

        Raises:
            InputError: The run is a real test.
        """
        self.require_scenario("a latency breakdown")
        control = self.report.control
        arms = {
            arm: compute_latency_breakdown(self.trial, control, arm)
            for arm in self.report.treatment_arms or [control]
        }
        return LatencyBreakdown.from_report(LatencyReport(control=control, arms=arms))

    def failures(
        self, checks: Sequence[str] = (), margin: float | str = DEFAULT_MARGIN
    ) -> list[str]:
        """Return why the run should fail a build, as `--fail-on` does. Empty if it passes.

        Args:
            checks: Any of "worse" and, for a simulation, "limits". By default all that apply.
            margin: The relative loss that "worse" tolerates, such as 0.005 or "0.5%".

        Raises:
            InputError: A check does not apply, or `margin` is invalid.
        """
        available_checks = ["worse", "limits"] if self.report.simulated else ["worse"]
        gate = QualityGate.from_options(checks or available_checks, margin, available_checks)
        return format_notices(gate.list_failures(self.report))

    def lorenz(self, arm: str, true: bool = False) -> pd.DataFrame:
        """Return the Lorenz curves behind an arm's Gini coefficient, by the share of scenes.

        Args:
            arm: The arm's name.
            true: Whether to use the full rollout's lifts, as `true_gini` does.

        Returns:
            The columns `raw` and `value`, each only if that coefficient exists.

        Raises:
            InputError: The run has no such arm.
        """
        validate_choice("arm", arm, list(self.report.arms))
        scenes = (scene for scene in self.report.scenes if scene.arm == arm)
        lifts = [scene.true_lift if true else scene.lift for scene in scenes]
        curves = pd.DataFrame(estimate_lift_lorenz_curves(lifts))
        return curves.set_axis(pd.Index(np.linspace(0, 1, len(curves)), name="scenes"))

    def view(
        self,
        metric: str | None = None,
        control: str | None = None,
        segment: Mapping[str, str] | None = None,
        cuped: bool = True,
    ) -> Run:
        """Return the same experiment, analyzed with other options. Nothing is stored.

        Args:
            metric: The metric that is shown first and by scene. It does not change the verdicts.
            control: Another arm as the control.
            segment: Only these users, such as `{"network": "weak"}`.
            cuped: False ignores the pre-period.

        Raises:
            InputError: The run has no such metric, arm or segment.
        """
        experiment = self.trial if cuped else self.trial.drop_pre_period()
        for name, value in (segment or {}).items():
            experiment = experiment.filter_segment(name, value)
        control = control or self.report.control
        is_unchanged = experiment is self.trial and control == self.report.control
        cached_report = self.report if is_unchanged and not self.manifest.is_stale else None
        report = build_report(experiment, control, metric or self.report.metric, cached_report)
        if changes := self.report.changes:  # Its arms' lifts are those of the stored view.
            report = report.model_copy(update={"changes": changes.model_copy(update={"arms": {}})})
        return replace(self, report=add_text(report), _filtered_experiment=experiment)

    def against(self, control: str) -> Run:
        """Return `view(control=control)`."""
        return self.view(control=control)

    def only(self, segment: str, value: str) -> Run:
        """Return `view(segment={segment: value})`."""
        return self.view(segment={segment: value})

    def plot(self, by: str = OVERALL) -> Chart:
        """Return `breakdown(by=by)` as an Altair chart."""
        return self.breakdown(by=by).plot()

    def print(self, is_detailed: bool = False) -> None:
        """Print the run as `cygnet run` does or, if `is_detailed`, as `cygnet show` does."""
        warnings = format_notices(self.manifest.staleness_notices)
        print_run(self.report, self.path, warnings, is_detailed)

    def to_json(self) -> str:
        """Return what `--json` prints: the report, and the run's path under `run`."""
        summary = {"run": str(self.path), **self.report.model_dump(mode="json")}
        return json.dumps(summary, indent=2, allow_nan=False)

    def to_html(self) -> str:
        """Return a one-page report that opens offline."""
        return render_report_html(self.report, self.scenario)

    def _repr_html_(self) -> str:
        return render_summary_html(self.report, self.scenario)

    def rename(self, title: str) -> Run:
        """Change the run's name on screen and in reports, and return it. Its path stays.

        Raises:
            InputError: `title` is empty or over 100 characters, or the run is read-only.
        """
        title = " ".join(title.split())
        if not 0 < len(title) <= _MAX_TITLE_LENGTH:
            raise InputError(
                f"expected 1 to {_MAX_TITLE_LENGTH} characters, got {len(title)}.", "title"
            )
        self._directory.write_title(title)
        return replace(Run.read(self._directory.path), path=self.path)

    def delete(self) -> None:
        """Delete the run's directory. Raises `InputError` if the store is read-only."""
        delete_directory_atomically(self._directory.path)

    def with_report_fields(self, **fields: object) -> Run:
        """Return a copy whose report has these fields replaced."""
        return replace(self, report=self.report.model_copy(update=fields))

    def require_scenario(self, purpose: str) -> Scenario:
        """Return the scenario. For a real test, raise an `InputError` that names `purpose`."""
        if self.scenario is None:
            raise InputError(t"{self.path}: is a real test, and {purpose} needs a simulation.")
        return self.scenario

    def _filter_users(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Drop the rows of users outside the view's segment."""
        is_member = self.trial.users["weight"].to_numpy() > 0
        return rows if is_member.all() else rows[is_member[rows["user"]]]

    def _read_simulation_table(self, stem: str) -> pd.DataFrame:
        self.require_scenario(f"`{stem}`")
        return self._directory.read_table(stem)
