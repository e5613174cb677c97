"""`Sweep`: the result of `sweep` and `open_sweep`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from cygnet.analysis.reports.sweep import Recommendation, SweepPoint, SweepReport
from cygnet.display.colours import assign_colours
from cygnet.display.messages import format_notices
from cygnet.display.terminal.notebook import render_terminal_html
from cygnet.display.terminal.tuning import print_sweep
from cygnet.display.text import add_text
from cygnet.results.frames import flatten_to_frame
from cygnet.store.directories import DEFAULT_STORE_DIRECTORY, StrPath
from cygnet.store.lookup import SWEEPS_DIRECTORY, list_run_directories
from cygnet.store.manifest import Manifest, save_result_directory
from cygnet.store.sweeps import read_sweep_directory
from cygnet.tuning.sweep_arms import build_sweep_arms
from scenarios.errors import InputError
from scenarios.loader import Overrides, load_scenario
from scenarios.messages import Parameter
from scenarios.schema import Scenario

if TYPE_CHECKING:
    from cygnet.display.charts.components import Chart

_SETTINGS_IGNORED_BY_SWEEPS = {"name", "arms", "cuped_days", "check_relatedness", "start_date"}


@dataclass(frozen=True)
class Sweep:
    """A stored ε frontier, with its recommendation.

    Attributes:
        path: The sweep's directory.
        manifest: Its format, and the versions of the code that produced it.
        scenario: The resolved scenario, with one arm for each point.
        report: All that `--json` prints, as objects.
    """

    path: Path
    manifest: Manifest
    scenario: Scenario
    report: SweepReport

    @classmethod
    def read(cls, path: Path) -> Sweep:
        """Open the directory `path`. Raises `InputError` if it is damaged or holds a run."""
        return _read_sweep(path, path.stat().st_mtime_ns)

    @classmethod
    def create(
        cls, store: Path, manifest: Manifest, scenario: Scenario, report: SweepReport
    ) -> Sweep:
        """Store a new sweep in `store`, and return it."""
        report = add_text(report)
        path = save_result_directory(store, scenario.name, manifest, scenario, report)
        return cls(path, manifest, scenario, report)

    def __repr__(self) -> str:
        return f"Sweep('{self.path}', {self.recommended.reason!r})"

    @cached_property
    def points(self) -> pd.DataFrame:
        """One row for each policy and ε."""
        return flatten_to_frame(SweepPoint, self.report.points)

    @property
    def recommended(self) -> Recommendation:
        """The policy and ε to ship, and the reason."""
        return self.report.recommended

    def estimate(
        self, changes: Overrides | None = None, epsilons: Sequence[float | str] | None = None
    ) -> SweepReport:
        """Estimate the frontier for another fleet, traffic, limit or price, without simulating.

        Args:
            changes: New values of `users.daily_active`, `incidents`, `order_value`, or the fleet's
                `gpus`, `price_per_gpu_hour`, `max_p99_ms` or `max_p99_ms_by_class`, by dotted key.
            epsilons: The re-fresh budgets. By default 29, from 0 to 1.

        Returns:
            A report whose points and recommendation have `is_estimate` set. Nothing is stored.

        Raises:
            InputError: An argument is invalid, or the store has no current response curve for
                these settings.
        """
        # These import the simulator, which opening a sweep does not need.
        from cygnet.tuning.estimated_frontier import CANDIDATE_EPSILONS, estimate_frontier
        from cygnet.tuning.response_curve import find_curve

        scenario = load_scenario(self.scenario, changes)
        curves = []
        for policy in self.points["policy"].unique():
            curve = find_curve(scenario, policy, self.path.parent)
            if curve is None:
                raise InputError(
                    t"{self.path}: its store has no current response curve of {policy} for these "
                    t"settings. A sweep without {Parameter('epsilons')} simulates one."
                )
            curves.append(curve)
        arms = build_sweep_arms(
            scenario, CANDIDATE_EPSILONS if epsilons is None else epsilons, [policy]
        )
        budgets = [arm.epsilon for arm in arms.values() if arm.epsilon is not None]
        return add_text(estimate_frontier(scenario, curves, budgets))

    def plot(self) -> Chart:
        """Return the frontier as an Altair chart. Raises `InputError` if no point has a gain."""
        from cygnet.display.charts import components, serving  # Slow to import.

        colours = assign_colours(["", *self.points["policy"].unique()])
        chart = serving.plot_frontier(self.points, colours, None, self.recommended)
        return components.require_chart(chart)

    def print(self) -> None:
        """Print the sweep as `cygnet sweep` does."""
        warnings = format_notices(self.manifest.staleness_notices)
        print_sweep(self.report, self.scenario, self.path, warnings)

    def to_json(self) -> str:
        """Return what `--json` prints: the report, and the sweep's path under `sweep`."""
        return json.dumps({"sweep": str(self.path), **self.report.model_dump()}, indent=2)

    def _repr_html_(self) -> str:
        return render_terminal_html(self.print)


def find_matching_sweeps(scenario: Scenario, out: StrPath = DEFAULT_STORE_DIRECTORY) -> list[Sweep]:
    """Return the stored sweeps of the same world, fleet and models, newest first."""
    settings = _get_sweep_settings(scenario)
    sweeps = []
    for path in list_run_directories(Path(out, SWEEPS_DIRECTORY)):
        with suppress(InputError):
            sweep = Sweep.read(path)
            if _get_sweep_settings(sweep.scenario) == settings:
                sweeps.append(sweep)
    return sweeps


def _get_sweep_settings(scenario: Scenario) -> tuple[object, ...]:
    settings = scenario.model_dump(exclude=_SETTINGS_IGNORED_BY_SWEEPS)
    return settings, scenario.arm_to_tune.with_policy("device")


@lru_cache(maxsize=1_024)
def _read_sweep(path: Path, modified_ns: int) -> Sweep:
    """`modified_ns` only invalidates the cache."""
    manifest, scenario, report = read_sweep_directory(path)
    return Sweep(path, manifest, scenario, add_text(report))
