"""Worlds that are fitted to synthetic logs with known effects, and custom rankers in them."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import cygnet
from cygnet.analysis.notices.runs import RunNotice
from cygnet.analysis.notices.scores import ScoresNotice
from cygnet.analysis.reports.sensitivity import SensitivityReason
from cygnet.cli import app
from cygnet.plugins import CustomRanker, CustomRetriever
from cygnet.results.calibration import CalibrationResult
from scenarios.loader import load_scenario
from sim.world import World

COMMON_ITEM_COUNT = 300
RARE_ITEM_COUNT = 100
USER_COUNT = 1_000
SESSION_COUNT = 9_000
PAGE_SIZE = 4
START_TIME_S = 1_803_859_200
RNG = np.random.default_rng(0)
ITEM_BIAS = np.append(RNG.normal(0, 0.7, COMMON_ITEM_COUNT), np.zeros(RARE_ITEM_COUNT))
ITEM_IDS = np.array([f"dish {index:03}" for index in range(len(ITEM_BIAS))])
BIAS_BY_ITEM_ID = pd.Series(ITEM_BIAS, ITEM_IDS)
TRUE_SCORES = {"item": ITEM_IDS[:COMMON_ITEM_COUNT], "score": ITEM_BIAS[:COMMON_ITEM_COUNT]}
SMALL_RUN = {"users.count": 1_500, "cuped_days": 0, "engine.window_minutes": 480}
LOGGED_ARM = {"logged": {"cloud": "logged"}}


def generate_log():
    """Return a log with an intent of 1.5, a position decay of 0.2, and leave rates of 0.2 and 0.4.

    The scene `few` has only 6 items.
    """
    users = RNG.integers(USER_COUNT, size=SESSION_COUNT)
    scenes = RNG.choice(["home", "few"], SESSION_COUNT, p=[0.9, 0.1])
    intents = RNG.integers(6, size=SESSION_COUNT)
    start_times_s = START_TIME_S + RNG.integers(10 * 86_400, size=SESSION_COUNT)
    mean_scores = np.append(ITEM_BIAS[:COMMON_ITEM_COUNT] / 2, np.full(RARE_ITEM_COUNT, -5))
    ranker_scores = mean_scores + RNG.gumbel(size=(SESSION_COUNT, len(ITEM_IDS)))
    ranker_scores[scenes == "few", 6:] = -99
    feeds = np.argsort(-ranker_scores, axis=1)
    user_bias = RNG.normal(0, 0.5, USER_COUNT)

    pages = []
    active_sessions = np.arange(SESSION_COUNT)
    for page_index in range(15):
        items = feeds[active_sessions, page_index * PAGE_SIZE : (page_index + 1) * PAGE_SIZE]
        matches_intent = items % 6 == intents[active_sessions, None]
        log_odds = (
            ITEM_BIAS[items] + user_bias[users[active_sessions], None] + 1.5 * matches_intent - 2
        )
        clicks = RNG.random(items.shape) < 0.8 ** np.arange(PAGE_SIZE) * special.expit(log_odds)
        sessions = active_sessions.repeat(PAGE_SIZE)
        columns = {
            "session": sessions,
            "item": items.ravel(),
            "click": clicks.ravel(),
            "position": np.tile(np.arange(PAGE_SIZE), len(active_sessions)),
            "time": start_times_s[sessions] + 20 * page_index,
        }
        pages.append(pd.DataFrame(columns))
        stays = RNG.random(len(active_sessions)) > np.where(clicks.any(axis=1), 0.2, 0.4)
        has_next_page = (scenes[active_sessions] == "home") | (page_index == 0)
        active_sessions = active_sessions[stays & has_next_page]

    log = pd.concat(pages, ignore_index=True)
    user_ids = [f"secret-{user}" for user in users[log.session]]
    log = log.assign(scene=scenes[log.session], user=user_ids)
    log = log[(log.scene == "home") | (log.item < 6)]
    return log.assign(cuisine=log.item % 6, price=log.item / 10, item=ITEM_IDS[log.item])


LOG = generate_log()


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fitted")


@pytest.fixture(scope="module")
def calibration(directory):
    calendar = pd.DataFrame(
        {
            "scene": ["picks", "encore"],
            "start": "2027-04-01",
            "end": "2027-04-03",
            "items": ["dish 007, dish 008; brand new", ""],
            "like": ["", "few"],
            "traffic": 0.05,
        }
    )
    path = directory / "mine.yaml"
    return cygnet.calibrate(
        LOG, path, calendar=calendar, item_columns=["cuisine", "price"], workers=1
    )


@pytest.fixture
def run_arms(calibration, directory):
    """Return a function that runs `logged` and the given arms in the fitted world."""

    def run_scenario(arms, changes=None, replicates=1, **options):
        changes = SMALL_RUN | {"arms": LOGGED_ARM | arms} | (changes or {})
        output_directory = directory / "runs"
        return cygnet.run(
            calibration.path,
            changes,
            replicates=replicates,
            out=output_directory,
            workers=1,
            **options,
        )

    return run_scenario


def write_score_arm(directory, name, columns):
    """Write a table of scores, and return `{name: arm}` for an arm that ranks by it."""
    path = directory / f"{name}.csv"
    pd.DataFrame(columns).to_csv(path, index=False)
    return {name: {"cloud": f"scores:{path}"}}


def list_codes(notices):
    return [notice.code for notice in notices]


def get_coverage_gaps(report):
    """Return the values of the report's only notice about missing scores."""
    code = ScoresNotice.SCORE_COVERAGE_GAPS
    (values,) = [notice.values for notice in report.notices if notice.code == code]
    return values


def assert_withheld(verdict, code):
    assert verdict.outcome == "withheld"
    assert code in list_codes(verdict.blocking_issues)


def test_true_parameters_are_recovered_and_others_are_marked_assumed(calibration, capsys):
    estimates = calibration.strengths
    values = {name: estimate.value for name, estimate in estimates.items()}
    assert values["intent"] == pytest.approx(1.5, abs=0.2)
    assert values["position_decay"] == pytest.approx(0.2, abs=0.025)
    assert values["appeal"] == pytest.approx(BIAS_BY_ITEM_ID[LOG.item].std(), abs=0.06)
    assert values["leave_after_click"] == pytest.approx(0.2, abs=0.04)
    assert max(values["fatigue"], values["intent_shift"]) < 0.05
    assert estimates["intent"].low < values["intent"] < estimates["intent"].high
    assert [name for name in estimates if estimates[name].assumed] == ["patience_s", "loyalty"]
    assert calibration.measures["ctr"].value == pytest.approx(0, abs=0.04)
    # The fit also models user biases, so it outperforms the true item biases alone.
    item_only_scores = 0.8**LOG.position * special.expit(BIAS_BY_ITEM_ID[LOG.item].to_numpy() - 2)
    assert calibration.held_out_auc.low > roc_auc_score(LOG.click, item_only_scores)
    calibration.print()
    assert "as private as the log" in capsys.readouterr().out


def test_result_round_trips_through_json(calibration):
    assert CalibrationResult.model_validate(calibration.model_dump(mode="json")) == calibration


def test_ranking_by_true_item_bias_gives_the_true_lift(calibration, directory, run_arms):
    log_path = directory / "simulated.parquet"
    arms = write_score_arm(directory, "best", TRUE_SCORES)
    run = run_arms(arms, {"users.count": 6_000}, replicates=3, log=log_path)
    simulated = pd.read_parquet(log_path)
    log_odds = BIAS_BY_ITEM_ID.reindex(simulated.item, fill_value=0).to_numpy() - 2
    log_odds += np.random.default_rng(1).normal(0, 0.5, len(log_odds))
    # An item matches the intent in one session out of six.
    click_weights = 5 * special.expit(log_odds) + special.expit(log_odds + 1.5)
    click_weights *= 0.8 ** (simulated.position - 1)
    relative_ctr = click_weights.groupby(simulated.arm, observed=True).mean()
    expected_lift = relative_ctr["best"] / relative_ctr["logged"] - 1
    arm = run.report.arms["best"]
    assert arm.true_lift.value == pytest.approx(expected_lift, abs=0.05)
    reversed_verdict = run.against("best").report.arms["logged"].true_verdict
    for verdict in (arm.true_verdict, arm.verdict, reversed_verdict):
        assert_withheld(verdict, RunNotice.DIFFERENT_RANKERS)
    assert RunNotice.CONTROL_CTR_MISMATCH not in list_codes(run.report.notices)
    assert get_coverage_gaps(run.report)["unscored_item_count"] > 0

    assert set(simulated.source_user) <= set(LOG.user)
    assert (arm.orders, arm.impact.extra_orders.value) == (None, None)
    assert "order" not in simulated
    items_by_scene = simulated.groupby("scene", observed=True).item.agg(
        lambda items: set(items.astype(str))
    )
    assert items_by_scene["picks"] == {"dish 007", "dish 008", "brand new"}
    assert items_by_scene["encore"] == items_by_scene["few"] == set(ITEM_IDS[:6])
    assert not simulated.duplicated(["user", "session", "item"]).any()
    assert "secret-" not in calibration.to_json() + calibration.yaml
    for path in run.path.iterdir():
        is_parquet = path.suffix == ".parquet"
        content = pd.read_parquet(path).to_csv() if is_parquet else path.read_text("utf-8")
        assert "secret-" not in content


def test_logged_ranker_reproduces_the_item_distribution(directory, run_arms):
    def compute_item_shares(log):
        return log[log.scene == "home"].item.astype(str).value_counts(normalize=True)

    log_path = directory / "logged.parquet"
    run_arms({}, {"users.count": 6_000}, log=log_path)
    simulated_shares = compute_item_shares(pd.read_parquet(log_path))
    total_variation = compute_item_shares(LOG).sub(simulated_shares, fill_value=0).abs().sum() / 2
    assert total_variation < 0.06


def test_lift_from_low_support_items_is_withheld(directory, run_arms):
    is_rare = np.arange(len(ITEM_IDS)) >= COMMON_ITEM_COUNT
    arms = write_score_arm(directory, "rare", {"item": ITEM_IDS, "score": is_rare})
    arms["rare"]["retriever"] = "random"
    arm = run_arms(arms).report.arms["rare"]
    assert_withheld(arm.true_verdict, RunNotice.LOW_SUPPORT)
    assert_withheld(arm.verdict, RunNotice.LOW_SUPPORT)
    assert arm.thin_share > 0.5
    assert f"{arm.true_lift.value:+.2%}" in arm.true_verdict.text


def test_verdict_is_given_only_between_arms_with_the_same_ranker(directory, run_arms):
    base_arm = write_score_arm(directory, "best", TRUE_SCORES)["best"]
    arms = {
        "best": base_arm,
        "slow": base_arm | {"fleet": {"batch_ms": 400}, "serving": {"timeout_ms": 5_000}},
        "other": base_arm | {"retriever": "random"},
    }
    report = run_arms(arms, {"users.daily_active": 1_000}).against("best").report
    assert report.arms["slow"].true_verdict.outcome == "worse"
    assert report.arms["slow"].true_verdict.blocking_issues == ()
    assert_withheld(report.arms["other"].true_verdict, RunNotice.DIFFERENT_RANKERS)
    assert list_codes(report.arms["other"].true_verdict.caveats) == [RunNotice.SINGLE_REPLICATE]


def test_vary_and_power_do_not_compare_rankers(calibration, directory):
    arms = LOGGED_ARM | write_score_arm(directory, "best", TRUE_SCORES)
    arms["slow"] = arms["logged"] | {"fleet": {"batch_ms": 400}}
    changes = SMALL_RUN | {"arms": arms, "replicates": 1}
    vary = {"behaviour.patience_s": [30, 60]}
    codes = cygnet.sweep(calibration.path, changes, vary=vary, workers=1).conclusion_codes
    assert codes["best"] == SensitivityReason.DIFFERENT_RANKERS != codes["slow"]
    power = cygnet.power(calibration.path, changes, draws=200, workers=1)
    assert RunNotice.DIFFERENT_RANKERS in list_codes(power.notices)


def test_control_ctr_that_differs_from_the_log_is_the_first_warning(run_arms):
    notices = run_arms({"logged": {"cloud": "oracle"}}).report.notices
    assert notices[0].code == RunNotice.CONTROL_CTR_MISMATCH


def test_user_scores_apply_and_unscored_users_get_the_mean(directory, run_arms):
    columns = {
        "user": np.repeat(["secret-1", "secret-2", "secret-3"], 6),
        "item": np.tile(ITEM_IDS[:6], 3),
        "score": [*range(6), *range(6, 0, -1), *range(0, 60, 10)],
    }
    log_path = directory / "personal.parquet"
    changes = {"arms": write_score_arm(directory, "personal", columns), "users.count": 20_000}
    run = run_arms({}, changes, log=log_path)
    simulated = pd.read_parquet(log_path).query("scene == 'few'")
    first_rows = simulated.groupby(["user", "session"]).first()
    assert set(first_rows.item[first_rows.source_user == "secret-2"]) == {ITEM_IDS[0]}
    assert set(first_rows.item[first_rows.source_user != "secret-2"]) == {ITEM_IDS[5]}
    assert get_coverage_gaps(run.report)["unscored_user_count"] > 0


class CheapestFirstPlugin(CustomRanker, CustomRetriever):
    """Retrieves the items that a session has not seen, and ranks them by ascending price."""

    def fit(self, catalog, log):
        self.id_mapping = catalog.directory
        self.item_pools = {}
        assert self.id_mapping.users(log.user)["user"].str.startswith("secret-").all()
        assert {"picks", "home"} <= set(self.id_mapping.scenes)

    def open_scene(self, scene, items):
        self.item_pools[scene] = items

    def retrieve(self, query, count):
        return [
            np.setdiff1d(self.item_pools[scene], seen_items)[:count]
            for scene, seen_items in zip(query.scene, query.history.items, strict=True)
        ]

    def score(self, request):
        return -self.id_mapping.items["price"].fillna(99).to_numpy()[request.candidates]


def test_plugin_gets_real_ids_and_attributes_and_may_exhaust_a_pool(run_arms):
    arms = {"mine": {"cloud": "plugin:cheapest", "retriever": "plugin:cheapest"}}
    plugins = {"cheapest": CheapestFirstPlugin()}
    traces = run_arms(arms, {"training.warmup_users": 100}, plugins=plugins).traces
    top_rows = traces.query("arm == 'mine' and scene == 'home' and page == 1 and position == 1")
    assert set(top_rows.item) == {ITEM_IDS[0]}


@pytest.mark.slow
def test_refresh_lift_grows_with_intent_and_export_has_real_ids(calibration, directory, run_arms):
    arms = {policy: {"cloud": "dnn", "policy": policy} for policy in ("device", "refresh")}
    changes = SMALL_RUN | {"arms": arms, "training.warmup_users": 400, "users.count": 4_000}
    vary = {"behaviour.intent": [0, 3]}
    sweep = cygnet.sweep(calibration.path, changes, vary=vary, replicates=1, workers=1)
    no_intent, strong_intent = sweep.points
    assert no_intent.clicks_lift.high < strong_intent.clicks_lift.low > 0.01
    run = run_arms(
        {"paced": {"cloud": "dnn", "policy": "paced"}},
        {"training.warmup_users": 400, "training.randomized_users": 1_500},
    )
    bundle_directory = cygnet.export(run, "paced", out=directory / "runs", workers=1).path
    assert "dish 007" in (bundle_directory / "item_ids.json").read_text("utf-8")


def test_each_replicate_samples_a_parameter_unless_it_is_overridden(calibration):
    def collect_intents(changes):
        replicates = load_scenario(calibration.path, changes).list_replicates()
        return {World.build(scenario).latent_parameters.behaviour.intent for scenario in replicates}

    assert len(collect_intents({})) == 5
    assert collect_intents({"behaviour.intent": 4}) == {4}


def get_cli_error(scenario_path, output_directory):
    """Return the message of the `InputError` that `cygnet run` raises."""
    arguments = ["run", str(scenario_path), f"--out={output_directory}", "--workers=1"]
    result = CliRunner().invoke(app, arguments)
    assert isinstance(result.exception, cygnet.InputError)
    return str(result.exception)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"item": ITEM_IDS, "rank": 1}, "no column 'score'.*needs the columns item and score"),
        ({"item": ["x", "y"], "score": 1}, "none of its items, such as 'x'"),
        ({"item": ITEM_IDS, "score": 1, "user": "nobody"}, "none of its users"),
        ({"item": ITEM_IDS[:2], "score": [1, np.nan]}, "row 3, column 'score'.*NaN"),
        ({"item": ITEM_IDS[0], "score": [1, 2]}, "two different scores for item 'dish 000'"),
    ],
)
def test_invalid_score_table_is_rejected(columns, message, directory, run_arms):
    with pytest.raises(cygnet.InputError, match=message):
        run_arms(write_score_arm(directory, "invalid", columns))


def test_paths_are_relative_and_a_missing_or_changed_directory_is_rejected(calibration, tmp_path):
    scenario_path = tmp_path / "mine.yaml"
    text = calibration.yaml.replace("{cloud: swan}", "{cloud: scores:mine.csv}")
    scenario_path.write_text(text, "utf-8")
    write_score_arm(tmp_path, "mine", {"item": ITEM_IDS, "score": ITEM_BIAS})
    assert "is missing" in get_cli_error(scenario_path, tmp_path)

    fitted_directory = tmp_path / calibration.folder.name
    shutil.copytree(calibration.folder, fitted_directory)
    run = cygnet.run(scenario_path, SMALL_RUN, replicates=1, out=tmp_path, workers=1)
    (fitted_directory / "draw-0.safetensors").write_bytes(b"")
    assert "draw-0.safetensors is not as it was written" in get_cli_error(scenario_path, tmp_path)
    assert cygnet.open_run(run.path).against("swan").report.arms["logged"].true_lift.high < 0


@pytest.mark.parametrize(
    ("bundled_name", "changes", "message"),
    [
        (None, {"scenes.relatedness": 0.2}, "has no effect in a fitted world"),
        ("quick", {"arms.swan.cloud": "logged"}, "needs a scenario from `cygnet calibrate`"),
        ("quick", {"arms.swan.cloud": "scores:x.csv"}, "needs the real items"),
    ],
)
def test_setting_for_another_kind_of_world_is_rejected(bundled_name, changes, message, calibration):
    with pytest.raises(cygnet.InputError, match=message):
        load_scenario(bundled_name or calibration.path, changes)


def test_aggregated_rows_with_orders_and_no_categories_are_fitted(tmp_path):
    log = LOG.assign(order=LOG.click & (LOG.price < 5), time=LOG.time // 86_400 * 86_400)
    aggregated = log.groupby(["user", "scene", "item", "time"]).agg(
        impressions=("click", "size"), clicks=("click", "sum"), orders=("order", "sum")
    )
    result = cygnet.calibrate(aggregated.reset_index()[::2], workers=1)
    assert result.strengths["leave_after_click"].assumed is True
    assert result.strengths["position_decay"].assumed is True

    scenario_path = tmp_path / "aggregated.yaml"
    scenario_path.write_text(result.yaml, "utf-8")
    columns = {"item": ITEM_IDS, "score": -np.arange(len(ITEM_IDS))}
    changes = SMALL_RUN | {"arms": LOGGED_ARM | write_score_arm(tmp_path, "cheap", columns)}
    report = cygnet.run(scenario_path, changes, replicates=1, out=tmp_path, workers=1).report
    logged_rate, cheap_rate = (arm.metrics["order_rate"].true_value for arm in report.arms.values())
    assert logged_rate == pytest.approx(log.order.sum() / log.click.sum(), rel=0.2)
    assert cheap_rate > 2 * logged_rate


def generate_ranked_log(item_bias, ranker_scores, rng):
    """Return a log whose ranker sorts 100 of 200 items, and whose users leave half of the pages."""
    candidates = rng.random((4_000, 200)).argsort(axis=1)[:, :100]
    feeds = np.take_along_axis(candidates, (-ranker_scores[candidates]).argsort(axis=1), axis=1)
    sessions, depths = np.nonzero(np.arange(100) < PAGE_SIZE * rng.geometric(0.5, (4_000, 1)))
    items = feeds[sessions, depths]
    start_times_s = START_TIME_S + rng.integers(10 * 86_400, size=4_000)
    return pd.DataFrame(
        {
            "user": sessions % USER_COUNT,
            "session": sessions,
            "scene": "home",
            "item": items,
            "position": depths % PAGE_SIZE,
            "time": start_times_s[sessions] + depths,
            "click": rng.random(len(items)) < special.expit(item_bias[items] - 2),
        }
    )


def simulate_lifts_over_logged(log, scores_by_arm, directory):
    """Fit a world to `log`, and return the calibration and each arm's lift over `logged`."""
    result = cygnet.calibrate(log, directory / "log.yaml", workers=1)
    arms = dict(LOGGED_ARM)
    for name, scores in scores_by_arm.items():
        arms |= write_score_arm(directory, name, {"item": range(200), "score": scores})
    run = cygnet.run(result.path, SMALL_RUN | {"arms": arms}, out=directory, workers=1)
    return result, {name: arm.true_lift for name, arm in run.report.treatment_arms.items()}


def test_logging_ranker_ties_with_logged_and_a_noisier_ranker_loses(tmp_path):
    rng = np.random.default_rng(0)
    item_bias = rng.normal(0, 0.6, 200)
    ranker_scores = item_bias + rng.normal(0, 0.3, 200)
    scores_by_arm = {"same": ranker_scores, "worse": ranker_scores + rng.normal(0, 0.8, 200)}
    log = generate_ranked_log(item_bias, ranker_scores, rng)
    _, lifts = simulate_lifts_over_logged(log, scores_by_arm, tmp_path)
    assert abs(lifts["same"].value) < 0.04
    assert lifts["worse"].value < -0.04


def test_log_of_pure_noise_gives_no_item_effects(tmp_path):
    log = generate_ranked_log(np.zeros(200), np.zeros(200), np.random.default_rng(0))
    observed_ctr = log.groupby("item").click.mean().reindex(range(200), fill_value=0).to_numpy()
    result, lifts = simulate_lifts_over_logged(log, {"overfit": observed_ctr}, tmp_path)
    assert lifts["overfit"].low < 0 < lifts["overfit"].high
    assert result.strengths["appeal"].low < 0.05
