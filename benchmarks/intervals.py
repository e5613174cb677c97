"""Measure interval coverage and error rates, by resampling split tests whose true lift is known.

Usage: python benchmarks/intervals.py [REPLICATES]
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from common import print_table

import cygnet
from cygnet.analysis.breakdown import compute_breakdown
from cygnet.analysis.experiment_data import ArmDesign, ExperimentData, ExperimentDesign
from cygnet.analysis.metrics import DEFAULT_PRIMARY_METRICS
from cygnet.analysis.sessions import SessionTable
from cygnet.execution.workers import Workers
from cygnet.pipeline.simulation import simulate_scenario
from cygnet.stats.estimates import ALPHA
from cygnet.stats.gini import compute_gini, estimate_lift_gini
from cygnet.tuning.resampling import ResampledSplits, resample_splits
from scenarios.loader import load_scenario

OVERALL_SPLITS_PER_REPLICATE = 2_000
SCENE_SPLITS_PER_REPLICATE = 100
ARMS = {"control": {"cloud": "default"}, "arm": {"cloud": "oracle"}}
ARM_SHARES = ((0.5, 0.5), (0.25, 0.25), (0.9, 0.1))

type LiftSampler = Callable[[np.random.Generator, int], np.ndarray]
"""Returns the true lifts of the given number of scenes."""

LIFT_SAMPLERS: dict[str, LiftSampler] = {
    "None (A/A)": lambda rng, size: np.zeros(size),
    "+50% in every scene": lambda rng, size: np.full(size, 0.5),
    "Normal, +60% ± 25": lambda rng, size: rng.normal(0.6, 0.25, size),
    "Log-normal, median +50%, σ 0.6": lambda rng, size: rng.lognormal(np.log(0.5), 0.6, size),
    "+80% in half of the scenes": lambda rng, size: 0.8 * rng.integers(2, size=size),
    "Normal, −20% ± 15": lambda rng, size: rng.normal(-0.2, 0.15, size),
}


def replace_shares(experiment: ExperimentData, shares: tuple[float, float]) -> ExperimentData:
    """Return `experiment` with these shares for the control and the treatment."""
    arms = {arm: ArmDesign(label=arm, share=share) for arm, share in zip(ARMS, shares, strict=True)}
    return replace(experiment, design=experiment.design.model_copy(update={"arms": arms}))


def format_shares(shares: tuple[float, float]) -> str:
    return "/".join(f"{100 * share:.0f}" for share in shares)


def format_rate(outcomes: list[float] | list[bool]) -> str:
    """Return the mean of `outcomes` in percent, or a dash if there are none."""
    return f"{np.mean(outcomes):.1%}" if outcomes else "—"


def compute_error_rates(splits_by_day: list[ResampledSplits]) -> list[float]:
    """Return the false-positive rate, the coverage, and two false-positive rates of daily checks.

    The daily checks use the fixed-horizon interval, and then the always-valid one.
    """
    final = splits_by_day[-1]
    always_valid_lifts = [
        splits.placebo_lifts.to_always_valid(splits.unit_counts) for splits in splits_by_day
    ]
    outcomes = (
        final.placebo_lifts.p < ALPHA,
        np.abs(final.lifts.log_ratio - final.true_log_lifts) < final.lifts.margin,
        np.any([splits.placebo_lifts.p < ALPHA for splits in splits_by_day], axis=0),
        np.any([np.abs(lifts.log_ratio) > lifts.margin for lifts in always_valid_lifts], axis=0),
    )
    return [float(outcome.mean()) for outcome in outcomes]


def iter_overall_rows(experiments: list[ExperimentData]) -> Iterator[tuple[str, ...]]:
    """Yield the error rates of the overall lift by metric and shares, without and with CUPED."""
    day_count = experiments[0].design.days
    assert day_count is not None
    days = range(1, day_count + 1)
    for metric, shares in product(DEFAULT_PRIMARY_METRICS, ARM_SHARES):
        splits_by_replicate = [
            resample_splits(
                replace_shares(experiment, shares),
                metric,
                "control",
                "arm",
                OVERALL_SPLITS_PER_REPLICATE,
                1,
                days,
            )
            for experiment in experiments
        ]
        for cuped in (False, True):
            splits_by_day = [
                ResampledSplits.concatenate([splits[day][cuped] for splits in splits_by_replicate])
                for day in days
            ]
            rates = (f"{rate:.1%}" for rate in compute_error_rates(splits_by_day))
            yield metric, format_shares(shares), "yes" if cuped else "no", *rates


def inject_scene_lifts(
    experiment: ExperimentData,
    scene_lifts: np.ndarray,
    treatment_share: float,
    rng: np.random.Generator,
) -> ExperimentData:
    """Return a random split of the control's full rollout, in which `scene_lifts` are exact.

    In each scene, the arm that should have the lower CTR loses clicks by binomial thinning.
    """
    arm_names = pd.Index(list(ARMS))
    read_column = experiment.sessions.get_reader("truth", "control")
    user_arm_indices = (rng.random(len(experiment.users)) < treatment_share).astype(int)
    session_arm_indices = user_arm_indices[read_column("user")]
    ctr_ratio = 1 + scene_lifts[read_column("scene")]
    retention_probability = np.minimum(np.where(session_arm_indices, ctr_ratio, 1 / ctr_ratio), 1)
    sessions = pd.DataFrame({name: read_column(name) for name in ("user", "scene", "impressions")})
    sessions["clicks"] = rng.binomial(read_column("clicks"), retention_probability)
    sessions_by_arm = {
        name: sessions[session_arm_indices == index] for index, name in enumerate(arm_names)
    }
    user_arms = pd.Categorical.from_codes(user_arm_indices, arm_names)
    return replace(
        experiment,
        design=ExperimentDesign(
            name="injected", days=None, arms={arm: ArmDesign(label=arm) for arm in ARMS}
        ),
        sessions=SessionTable.from_frames("split", sessions_by_arm),
        users=experiment.users[["weight"]].assign(arm=user_arms),
        scenario=None,  # As in a real test, there is no full rollout.
    )


def measure_scene_rates(
    experiments: list[ExperimentData],
    sample_lifts: LiftSampler,
    treatment_share: float,
    rng: np.random.Generator,
) -> list[str]:
    """Return the false-discovery rate, how often a Gini is reported, and its coverage, as text."""
    false_discovery_proportions = []
    has_gini = []
    is_gini_covered = []
    for experiment, _ in product(experiments, range(SCENE_SPLITS_PER_REPLICATE)):
        true_lifts = sample_lifts(rng, len(experiment.calendar))
        split_test = inject_scene_lifts(experiment, true_lifts, treatment_share, rng)
        results = compute_breakdown(split_test, "ctr", "scene", "control")["arm"]
        lifts = [result.lift for result in results]

        signs = np.array([lift.get_significant_sign() for lift in lifts])
        is_false_discovery = (signs != 0) & (signs != np.sign(true_lifts))
        discovery_count = max(int(np.count_nonzero(signs)), 1)
        false_discovery_proportions.append(is_false_discovery.sum() / discovery_count)

        gini = estimate_lift_gini(lifts)
        has_gini.append(gini.value is not None)
        if gini.low is not None and gini.high is not None and true_lifts.any():
            true_gini = compute_gini(true_lifts[[lift.value is not None for lift in lifts]])
            is_gini_covered.append(gini.low <= float(true_gini) <= gini.high)
    return [
        format_rate(false_discovery_proportions),
        format_rate(has_gini),
        format_rate(is_gini_covered),
    ]


def iter_scene_rows(experiments: list[ExperimentData]) -> Iterator[tuple[str, ...]]:
    """Yield the error rates by scene for each distribution of injected lifts."""
    rng = np.random.default_rng(0)
    cases = [(name, 0.5) for name in LIFT_SAMPLERS] + [("None (A/A)", 0.1)]
    for name, treatment_share in cases:
        rates = measure_scene_rates(experiments, LIFT_SAMPLERS[name], treatment_share, rng)
        yield name, format_shares((1 - treatment_share, treatment_share)), *rates


def iter_efficiency_rows() -> Iterator[tuple[str, ...]]:
    """Yield the multiple of the full rollout's users that a split test needs for its precision."""
    with tempfile.TemporaryDirectory() as store:
        arms = cygnet.run("launch", replicates=1, out=store).against("device").report.arms
    split_test_user_count = arms["device"].users + arms["meta"].users
    rollout_user_count = sum(arm.users for arm in arms.values())
    for metric in DEFAULT_PRIMARY_METRICS:
        result = arms["meta"].metrics[metric]
        rollout_error, *split_test_errors = np.array(
            [result.true_lift.error, result.lift.error, result.cuped_lift.error], float
        )
        rollout_variance_per_user = rollout_error**2 * rollout_user_count
        multiples = (
            error**2 * split_test_user_count / rollout_variance_per_user
            for error in split_test_errors
        )
        yield metric, *(f"{multiple:,.0f}×" for multiple in multiples)


def main(replicate_count: int = 10) -> None:
    scenario = load_scenario("launch", {"arms": ARMS}, seed=1, replicates=replicate_count)
    workers = Workers.start()
    experiments = [
        simulate_scenario(replicate, workers, include_split_test=False).experiment_data
        for replicate in scenario.list_replicates()
    ]
    print_table(
        ("Metric", "Shares", "CUPED", "A/A positives", "Coverage", "Daily checks", "Always-valid"),
        iter_overall_rows(experiments),
    )
    print_table(
        ("Injected lift", "Shares", "False discoveries", "Gini reported", "Gini covered"),
        iter_scene_rows(experiments),
    )
    print_table(("`meta` against `device`", "Split test", "With CUPED"), iter_efficiency_rows())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
