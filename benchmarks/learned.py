"""Check the accuracy and the speed of worlds that are fitted to a log.

Usage:
    python benchmarks/learned.py kuairec MATRIX.npz [SEED]  # Predicted against real lifts.
    python benchmarks/learned.py round-trip [INTENT ...]    # A re-fresh's gain in a known world.
    python benchmarks/learned.py kuairand LOG.parquet       # A world fitted to a real log.
    python benchmarks/learned.py large [ROWS]               # Time and memory.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from itertools import combinations
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import measure_cygnet_command, print_machine_info, print_table
from kuairand import ITEM_COLUMNS, READ_OPTIONS, USER_COLUMNS
from scipy import special
from scipy.sparse.linalg import svds

import cygnet
from cygnet.display import formatting
from cygnet.display.text.calibration import describe_fitted_world, format_parameter_estimate
from scenarios.loader import load_scenario

FAST_SIMULATION_CHANGES: dict[str, Any] = {"engine.window_minutes": 480, "cuped_days": 0}
# These sizes give a log of 6% of KuaiRec's matrix.
SESSIONS_PER_USER = 20
PAGE_SIZE = 10
LOG_DAY_COUNT = 14
MIN_LOG_LIFT_DIFFERENCE = 0.02
"""Two rankers count towards the share of correct signs only if their real lifts differ by this."""


def compute_low_rank_approximation(matrix: np.ndarray, rank: int) -> np.ndarray:
    left_vectors, singular_values, right_vectors = svds(matrix.astype(float), rank, rng=0)
    return left_vectors * singular_values @ right_vectors


def normalize_rows(scores: np.ndarray) -> np.ndarray:
    """Return `scores` with a mean of 0 and a standard deviation of 1 in each row."""
    centred = scores - scores.mean(axis=1, keepdims=True)
    return centred / (scores.std(axis=1, keepdims=True) + 1e-9)


def build_logging_policies(liked: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return each policy's log-weights, with the shape [users, items] of the Boolean `liked`.

    The policies are trained on a 5% sample of `liked` that is independent of the log.
    """
    is_observed = rng.random(liked.shape) < 0.05
    observed_likes = liked & is_observed
    item_ctr = (observed_likes.sum(axis=0) + 0.5) / (is_observed.sum(axis=0) + 10)
    affinity = normalize_rows(compute_low_rank_approximation(observed_likes, 4)).clip(-2, 2)
    return {
        "uniform": np.zeros(liked.shape),
        "popular": np.log(item_ctr) + np.zeros(liked.shape),
        "personal": 0.7 * np.log(item_ctr) + affinity,
    }


def sample_log(
    liked: np.ndarray, log_weights: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """Return a log in which each user's items are sampled by weight, without replacement."""
    user_count = len(liked)
    session_count = user_count * SESSIONS_PER_USER
    impressions_per_user = SESSIONS_PER_USER * PAGE_SIZE
    item_order = np.argsort(-log_weights - rng.gumbel(size=liked.shape), axis=1)
    user = np.arange(user_count).repeat(impressions_per_user)
    item = rng.permuted(item_order[:, :impressions_per_user], axis=1).ravel()
    start_s = rng.uniform(0, LOG_DAY_COUNT * 86_400, session_count).repeat(PAGE_SIZE)
    return pd.DataFrame(
        {
            "user": user,
            "item": item,
            "scene": "feed",
            "session": np.arange(session_count).repeat(PAGE_SIZE),
            "position": np.tile(np.arange(PAGE_SIZE), session_count),
            "time": pd.Timestamp("2027-01-04") + pd.to_timedelta(start_s, "s"),
            "click": liked[user, item].astype(int),
        }
    )


def build_ranker_scores(
    liked: np.ndarray, log: pd.DataFrame, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return each ranker's scores, with the shape [items] or [users, items].

    The "external" rankers are trained on a separate 20% sample of `liked`, and the others on `log`.
    """
    item_count = liked.shape[1]
    impression_counts = np.bincount(log["item"], minlength=item_count)
    click_counts = np.bincount(log["item"], log["click"], item_count)
    item_ctr = (click_counts + 0.5) / (impression_counts + 10)
    external_likes = liked & (rng.random(liked.shape) < 0.2)
    logged_likes = np.zeros(liked.shape, bool)
    logged_likes[log["user"], log["item"]] = log["click"]
    external_factor_scores = compute_low_rank_approximation(external_likes, 8)
    return {
        "ctr": item_ctr,
        "noisy ctr": np.log(item_ctr) + 2 * rng.normal(size=item_count),
        "reversed ctr": -item_ctr,
        "external ctr": external_likes.sum(axis=0) + rng.random(item_count),
        "factors": compute_low_rank_approximation(logged_likes, 8),
        "external factors": external_factor_scores,
        "noisy external factors": (
            normalize_rows(external_factor_scores) + 2 * rng.normal(size=liked.shape)
        ),
    }


def write_scores(scores: np.ndarray, path: Path) -> None:
    """Write `scores` as a table for `scores:FILE`. Scores by item alone get no `user` column."""
    matrix = pd.DataFrame(np.atleast_2d(scores)).rename_axis(index="user", columns="item")
    table = matrix.stack().reset_index().set_axis(["user", "item", "score"], axis="columns")
    if scores.ndim == 1:
        table = table.drop(columns="user")
    table.to_parquet(path)


def compute_real_ctrs(liked: np.ndarray, simulated_log: pd.DataFrame) -> pd.Series:
    """Return each arm's CTR according to `liked`, on the impressions of a simulated split test.

    Each source user has the same weight in every arm, so that the arms have the same population.
    """
    is_liked = liked[simulated_log["source_user"].astype(int), simulated_log["item"].astype(int)]
    keys = [simulated_log["arm"], simulated_log["source_user"]]
    ctr_by_user = pd.Series(is_liked).groupby(keys, observed=True).mean()
    return ctr_by_user.groupby("arm", observed=True).mean()


def summarize_accuracy(table: pd.DataFrame) -> tuple[str, ...]:
    """Return the correlation, correct signs, slope and coverage of predicted against real lifts."""
    is_sign_correct = []
    for _, rows in table.groupby("log"):
        lift_pairs = [(0, 0), *rows[["lift", "real"]].to_numpy()]  # The control's lift is 0.
        for (predicted, real), (other_predicted, other_real) in combinations(lift_pairs, 2):
            if abs(np.log1p(real) - np.log1p(other_real)) > MIN_LOG_LIFT_DIFFERENCE:
                is_sign_correct.append((predicted > other_predicted) == (real > other_real))
    covered_count = table["real"].between(table["low"], table["high"]).sum()
    return (
        f"{table['lift'].corr(table['real']):.3f}",
        f"{np.mean(is_sign_correct):.0%} of {len(is_sign_correct)}",
        f"{np.polyfit(table['real'], table['lift'], 1)[0]:.2f}",
        formatting.format_count_of_total(covered_count, len(table)),
    )


def run_kuairec_benchmark(directory: Path, matrix_path: str, seed: str = "2") -> None:
    """Compare the lifts in fitted worlds with the real lifts in KuaiRec's fully observed matrix.

    The model error that intervals include was chosen on seed 1, so the default seed is another.
    """
    liked = np.load(matrix_path)["liked"]
    rng = np.random.default_rng(int(seed))
    rows = []
    for policy, log_weights in build_logging_policies(liked, rng).items():
        log = sample_log(liked, log_weights, rng)
        calibration = cygnet.calibrate(log, directory / f"{policy}.yaml")
        arms = {name: {"cloud": name} for name in ("logged", "random", "default", "dnn", "swan")}
        for name, scores in build_ranker_scores(liked, log, rng).items():
            scores_path = directory / f"{name}.parquet"
            write_scores(scores, scores_path)
            arms[name] = {"cloud": f"scores:{scores_path}"}
        changes = FAST_SIMULATION_CHANGES | {
            "arms": arms,
            "training.warmup_users": 1_500,
            "users.count": 100_000,  # Real lifts come from the split test's log, so it is large.
            "arms.logged.share": 0.25,
        }
        log_path = directory / f"{policy}.parquet"
        run = cygnet.run(calibration.path, changes, log=log_path, out=directory)
        real_ctrs = compute_real_ctrs(liked, pd.read_parquet(log_path))
        for name, arm in run.report.treatment_arms.items():
            lift = arm.true_lift
            real_lift = real_ctrs[name] / real_ctrs["logged"] - 1
            outcome = arm.headline_verdict.outcome
            rows.append((policy, name, lift.value, lift.low, lift.high, real_lift, outcome))
    table = pd.DataFrame(rows, columns=["log", "ranker", "lift", "low", "high", "real", "verdict"])
    print(table.round(3).to_string(), "\n")
    groups = [*table.groupby("log", sort=False), ("all", table)]
    print_table(
        ("Logging policy", "r", "Correct sign", "Slope", "Covered"),
        [(name, *summarize_accuracy(group)) for name, group in groups],
    )


def run_round_trip_benchmark(directory: Path, *intents: str) -> None:
    """Compare a re-fresh's gain in a generated world and in a world that is fitted to its log."""
    logging_arms = {"logging": {"cloud": "default"}}
    arms = {"device": {"policy": "device"}, "random": {"policy": "random", "epsilon": 0.1}}
    rows = []
    for intent in intents or ("0", "1", "2", "4"):
        settings = {"seed": 101, "replicates": 1, "cuped_days": 0, "behaviour": {"intent": intent}}
        log_path = directory / f"{intent}.parquet"
        cygnet.run(
            settings | {"arms": logging_arms}, FAST_SIMULATION_CHANGES, log=log_path, out=directory
        )
        calibration = cygnet.calibrate(log_path, directory / f"{intent}.yaml")
        generated_run = cygnet.run(settings | {"arms": arms}, out=directory)
        fitted_run = cygnet.run(
            calibration.path, {"arms": arms, "cuped_days": 0}, replicates=1, out=directory
        )
        gains = (
            formatting.format_lift(run.report.arms["random"].true_clicks_lift)
            for run in (generated_run, fitted_run)
        )
        rows.append((intent, format_parameter_estimate(calibration.strengths["intent"]), *gains))
        print(rows[-1], file=sys.stderr)
    print_table(
        ("Intent", "Fitted value", "Gain in the generated world", "Gain in the fitted world"), rows
    )


def run_kuairand_benchmark(directory: Path, log_path: str) -> None:
    """Fit a world to KuaiRand-Pure, and print its fit and the lifts of several rankers."""
    options: dict[str, Any] = {
        "columns": {**READ_OPTIONS.columns, "scene": "tab"},
        "timezone": READ_OPTIONS.timezone,
        "user_columns": USER_COLUMNS,
        "item_columns": ITEM_COLUMNS,
    }
    calibration = cygnet.calibrate(log_path, directory / "kuairand.yaml", **options)
    print(calibration.table[["name", "log", "simulated", "text"]])
    print(*describe_fitted_world(calibration), sep="\n")
    evaluation = cygnet.evaluate(log_path, test_from="2022-05-05", cold_scenes=["14"], **options)
    print({name: model.auc and round(model.auc, 4) for name, model in evaluation.models.items()})

    arms = {name: {"cloud": name} for name in ("logged", "swan", "default", "random")}
    arms["any item"] = {"cloud": "random", "retriever": "random"}
    run = cygnet.run(calibration.path, FAST_SIMULATION_CHANGES | {"arms": arms}, out=directory)
    first_tab = run.breakdown("ctr", "scene").table.query("group == '1'").set_index("arm")
    first_tab_lifts = first_tab["true_lift"].fillna(0)
    rows = [
        (
            name,
            formatting.format_lift(arm.true_lift),
            f"{first_tab_lifts[name]:+.1%}",
            f"{arm.thin_share:.0%}",
            arm.true_verdict and arm.true_verdict.outcome,
        )
        for name, arm in run.report.arms.items()
    ]
    print_table(("Arm", "CTR lift", "In tab 1", "Low-support impressions", "Verdict"), rows)


def generate_large_log(row_count: int) -> pd.DataFrame:
    """Return two weeks of sessions of 10 impressions, with 50,000 items and 20 rows per user."""
    rng = np.random.default_rng(0)
    item_count = 50_000
    session_depth = 10
    user_count = row_count // 20
    session_count = row_count // session_depth
    returning_users = rng.integers(user_count, size=session_count - user_count)
    user = np.append(np.arange(user_count), returning_users).repeat(session_depth)
    item = (item_count * rng.random(row_count) ** 2).astype(int)
    item_bias = rng.normal(-2.5, 0.5, item_count)
    user_bias = rng.normal(0, 0.4, user_count)
    scene = rng.integers(20, size=session_count).repeat(session_depth)
    start_s = 1_800_057_600 + rng.integers(14 * 86_400, size=session_count).repeat(session_depth)
    impression_indices = np.tile(np.arange(session_depth), session_count)
    return pd.DataFrame(
        {
            "user": user,
            "item": item,
            "category": item % 24,
            "scene": scene,
            "session": np.arange(session_count).repeat(session_depth),
            "position": impression_indices % 5,
            "time": start_s + impression_indices,
            "click": rng.random(row_count) < special.expit(item_bias[item] + user_bias[user]),
        }
    )


def print_simulation_rates(directory: Path, fitted_scenario_path: Path) -> None:
    """Print the impressions per CPU-second of a fitted world and of `launch`.

    Both use the traffic, the page sizes and the leave probabilities of `launch`.
    """
    launch = load_scenario("launch")
    shared_keys = (
        "days",
        "users.sessions_per_day",
        "serving.page_size",
        "serving.cache_pages",
        "behaviour.leave_after_click",
        "behaviour.leave_after_no_click",
    )
    changes = {"arms": {"a": {"cloud": "default"}}, "users.count": 100_000, "cuped_days": 0}
    changes |= {key: attrgetter(key)(launch) for key in shared_keys}
    for name, source in (("fitted", str(fitted_scenario_path)), ("launch", "launch")):
        # A small run first fills the caches.
        cygnet.run(source, changes | {"users.count": 100}, replicates=1, out=directory, workers=1)
        start_time = time.process_time()
        run = cygnet.run(source, changes, replicates=1, out=directory, workers=1)
        cpu_time_s = time.process_time() - start_time
        rate = run.sessions["impressions"].sum() / cpu_time_s
        print(f"{name}: {rate:,.0f} impressions per CPU-second")


def run_large_log_benchmark(directory: Path, row_count: str = "10000000") -> None:
    """Measure the calibration of a large log, and the simulation of the fitted world."""
    log_path = directory / "log.parquet"
    scenario_path = directory / "large.yaml"
    generate_large_log(int(row_count)).to_parquet(log_path)
    print_machine_info()
    print("Calibration:", measure_cygnet_command("calibrate", log_path, f"--to={scenario_path}"))
    print_simulation_rates(directory, scenario_path)


BENCHMARKS: dict[str, Callable[..., None]] = {
    "kuairec": run_kuairec_benchmark,
    "round-trip": run_round_trip_benchmark,
    "kuairand": run_kuairand_benchmark,
    "large": run_large_log_benchmark,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        BENCHMARKS[sys.argv[1]](Path(temporary_directory), *sys.argv[2:])
