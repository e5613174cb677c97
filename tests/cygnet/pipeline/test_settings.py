"""Tests that each setting changes the result in the direction that docs/settings.md states."""

import re
from functools import cache, cached_property

import numpy as np
import pandas as pd
import pytest
import torch

from cloud.click_network import ClickNetwork
from cloud.features import CloudInputs
from cloud.models.swan import compute_cosine_loss, compute_variance_loss
from cloud.runtime import OnnxModel
from cloud.training import TrainingDataset
from controller.inference import compute_refresh_advantage
from cygnet.analysis.notices.runs import RunNotice
from cygnet.analysis.report_builder import build_report
from cygnet.execution.workers import Workers
from cygnet.ingestion.log_writer import build_impression_log
from cygnet.pipeline import pretest
from cygnet.pipeline.simulation import simulate_scenario
from cygnet.pipeline.training import Trainer
from cygnet.tuning.sensitivity import add_robustness_checks
from scenarios.loader import load_scenario
from scenarios.schema import Scenario
from scenarios.template import render_settings_reference
from sim.clock import Period
from sim.users import generate_users
from sim.world import World

BASE_SCENARIO = {
    "replicates": 1,
    "days": 1,
    "cuped_days": 0,
    "users": {"count": 500},
    "engine": {"window_minutes": 480},
    "arms": {"a": {"cloud": "default"}},
}


class LazyRun:
    """The results of a scenario for its arm "a", each computed only when a test reads it."""

    def __init__(self, scenario):
        self.scenario = scenario
        self.world = World.build(scenario)
        self.workers = Workers.start(workers=1)
        self.trainer = Trainer(scenario, self.workers)
        self.ranker_settings = scenario.arms["a"].ranker_settings

    @cached_property
    def simulation(self):
        return simulate_scenario(self.scenario, self.workers)

    @property
    def experiment(self):
        return self.simulation.experiment_data

    @cached_property
    def report(self):
        report = build_report(self.experiment, self.scenario.control)
        return add_robustness_checks(report, self.experiment, self.scenario, self.workers)

    @cached_property
    def sessions(self):
        """The sessions of the arm's full rollout."""
        scene_names = self.experiment.calendar["scene"]
        sessions = self.experiment.sessions.to_frame(list(self.scenario.arms), scene_names)
        return sessions.query("view == 'truth' and arm == 'a'")

    @property
    def serving_metrics(self):
        return self.experiment.compute_serving_metrics("truth", "a")

    @property
    def traces(self):
        return build_impression_log(self.world, self.simulation.traces)

    def compute_ratio(self, numerator, denominator="sessions"):
        return self.sessions[numerator].sum() / self.sessions[denominator].sum()

    def select_scene(self, name):
        return self.sessions[self.sessions["scene"] == name]

    @cached_property
    def warmup_log(self):
        period = Period.create_warmup(self.scenario)
        return pretest.simulate_warmup(self.world, period, np.arange(period.user_count)).log

    @cached_property
    def dataset(self):
        return TrainingDataset.from_log(self.world.catalog, self.warmup_log, self.ranker_settings)

    @cached_property
    def cloud_model(self):
        return self.trainer.get_or_train_ranker(self.ranker_settings)

    @cached_property
    def swan_losses(self):
        """SwAN's auxiliary losses on its training examples.

        "cosine" is the similarity of the experts, and "variance" is that of their selection.
        """
        model = ClickNetwork.load(self.cloud_model).model
        expert_outputs = []
        model.experts.register_forward_hook(
            lambda module, inputs, output: expert_outputs.append(output)
        )
        inputs = CloudInputs(*map(torch.from_numpy, self.dataset.examples.inputs))
        with torch.no_grad():
            expert_selection = model(inputs).expert_selection
        return {
            "cosine": compute_cosine_loss(expert_outputs[0][:10]),
            "variance": compute_variance_loss(expert_selection),
        }

    @cached_property
    def labelled_decisions(self):
        return self.trainer.get_or_label_decisions(self.scenario.arms["a"])


def compute_ctr(run):
    return run.compute_ratio("expected_clicks", "impressions")


def compute_session_depth(run):
    return run.compute_ratio("impressions")


def compute_session_latency(run):
    return run.compute_ratio("wait_ms")


def compute_timeout_rate(run):
    return run.compute_ratio("timeouts", "cloud_requests")


def compute_refresh_rate(run):
    return run.compute_ratio("refreshes", "decisions")


def get_utilisation(run):
    return run.serving_metrics.utilisation


def count_scenes(run):
    return len(run.experiment.calendar)


def count_sessions(run):
    return len(run.sessions)


def compute_top_scene_share(run):
    return run.sessions["scene"].value_counts(normalize=True).max()


def get_parameter_count(run):
    return run.cloud_model.parameter_count


def list_overloaded_hours(run):
    return run.experiment.hours.query("view == 'truth' and utilisation > 1")["hour"]


def has_ctr_mismatch_notice(run):
    return any(notice.code == RunNotice.CONTROL_CTR_MISMATCH for notice in run.report.notices)


def compute_profile_error(run):
    users = generate_users(run.scenario, np.arange(200))
    return np.mean((users.profile[:, :8] - users.embedding) ** 2)


def compute_scene_similarity_correlation(run):
    """Return the correlation between the similarity of scenes' pools and of their click weights."""
    pool_means = run.world.catalog.attributes[run.world.scenes.pool].mean(axis=1)
    weights = run.world.scenes.attribute_weights
    return np.corrcoef((pool_means @ pool_means.T).ravel(), (weights @ weights.T).ravel())[0, 1]


def has_equal_scene_weights(run):
    """Return whether the scenes "x" and "y" have the same attribute weights."""
    weights = run.world.scenes.attribute_weights
    scene_names = run.world.calendar.name
    return np.array_equal(weights[scene_names == "x"], weights[scene_names == "y"])


def compute_click_diversity(run):
    """Return the number of distinct categories within a session, per click."""
    clicks = run.traces.query("click == 1")
    return len(clicks.value_counts(["user", "session", "category"])) / len(clicks)


def compute_impression_diversity(run):
    """Return the number of distinct categories within a session, per impression."""
    return len(run.traces.value_counts(["user", "session", "category"])) / len(run.traces)


def compute_training_loss(run):
    examples = run.dataset.examples
    with torch.no_grad():
        compute_loss = ClickNetwork.load(run.cloud_model).build_loss_function(examples)
        return compute_loss(torch.arange(len(examples.impression_mask)))


def compute_meta_request_rate(run):
    """Return the share of decisions at which the controller prefers a re-fresh, with no limit."""
    controller = run.trainer.get_or_train_models(run.scenario.arms)["a"].controller
    scores = OnnxModel(controller.int8).run(vars(run.labelled_decisions.decisions.inputs), 1_024)
    return np.mean(compute_refresh_advantage(scores) > 0)


def find_first_update_time_s(run):
    """Return the start of the first session in which arm "a" differs from the frozen arm "b"."""
    readers = (run.experiment.sessions.get_reader("truth", arm) for arm in ("a", "b"))
    updated, frozen = (
        pd.Series(read("expected_clicks"), read("start_s")).sort_index() for read in readers
    )
    is_different = ~np.isclose(updated, frozen.reindex(updated.index), rtol=0.02)
    return updated.index.to_numpy()[is_different].min(initial=np.inf)


SMALL_RUN_TRAINING = object()  # `get_run` replaces it with the training settings of `small_run`.
TWO_SCENES = {
    "scenes.calendar": [
        {"name": "x", "start_day": 0, "end_day": 1, "traffic": 20},
        {"name": "y", "start_day": 0, "end_day": 1},
    ]
}
OUTAGE = {"incidents": [{"start_hour": 6, "hours": 2, "gpus_lost": 8}], "days": 2}
LOSSY_NETWORK = {"network.classes.wifi.loss": 0.4}
TWO_ARMS = {"arms.b": {"cloud": "random"}}
SWITCHBACK = TWO_ARMS | {"design": "switchback"}
TINY_SWAN = {
    "arms.a.cloud": "swan",
    "training": {"warmup_days": 1, "warmup_users": 120, "epochs": 1},
}
TRAINED_MODELS = {"training": SMALL_RUN_TRAINING, "arms.a": {"cloud": "swan", "policy": "device"}}
ONLINE_UPDATES = TRAINED_MODELS | {
    "arms": {"a": {}, "b": {"frozen": True}},
    "updates.every_minutes": 600,
}
# No other test uses this seed, so none can load the stub re-ranker from the model cache.
DEVICE_POLICY = {"seed": 1234, "arms.a.policy": "device"}
REFRESH_POLICY = DEVICE_POLICY | {"arms.a.policy": "refresh"}
RANDOMIZED_PERIOD = DEVICE_POLICY | {
    "training.randomized_days": 1,
    "training.randomized_users": 300,
}
TWO_NETWORKS = {
    "network.classes": {"x": {"latency_ms": 200, "mbps": 9}, "y": {"latency_ms": 20, "mbps": 9}}
}
MEASURED_NETWORK = {"network.classes": {"x": {"p50_ms": 20, "p95_ms": 100, "p99_ms": 300}}}
TWO_PHONES = DEVICE_POLICY | {
    "phones.classes": {"x": {"inference_ms": 99}, "y": {"inference_ms": 1}}
}
# These change the result, but in no particular direction.
UNDIRECTED_KEYS = {"seed", "arms.a.precision", "controller.learner", "engine.window_minutes"}
# These need files or a sweep, so other test modules cover them.
UNCOVERED_KEYS = {"learned.folder", "learned.digest", "scenes.calendar.N.items", "order_value"}
UNCOVERED_KEYS |= {f"arms.NAME.{key}" for key in ("device", "device_kb", "bundle")}

# Each case has the setting's key, a value that gives a lower measurement, a value that gives a
# higher one, the function that measures, and the other changes to `BASE_SCENARIO`.
CASES = [
    ("name", "a", "b", lambda run: run.report.name, {}),
    ("seed", 1, 2, compute_ctr, {}),
    ("days", 1, 2, count_sessions, {}),
    ("start_date", "2027-01-01", "2028-01-01", lambda run: run.traces["time"].min(), {}),
    ("replicates", 1, 2, lambda run: run.report.replicates, {}),
    ("cuped_days", 1, 5, lambda run: run.experiment.users["before_clicks"].sum(), {}),
    ("check_relatedness", [], [0.1], lambda run: bool(run.report.arms["b"].robustness), TWO_ARMS),
    ("design", "split", "switchback", lambda run: len(run.experiment.periods), TWO_ARMS),
    ("switchback.period_minutes", 120, 60, lambda run: len(run.experiment.periods), SWITCHBACK),
    ("switchback.washout_minutes", 30, 0, lambda run: run.report.arms["a"].impressions, SWITCHBACK),
    ("arms.a.cloud", "random", "oracle", compute_ctr, {}),
    (
        "arms.a.scene_input",
        "id",
        "attributes",
        get_parameter_count,
        TINY_SWAN | {"arms.a.cloud": "dnn"},
    ),
    ("arms.a.retriever", "random", "default", compute_ctr, {}),
    ("arms.a.policy", "device", "refresh", compute_refresh_rate, REFRESH_POLICY),
    ("arms.a.epsilon", 0.1, 0.5, compute_refresh_rate, REFRESH_POLICY),
    ("arms.a.price", 9, 0, compute_refresh_rate, TRAINED_MODELS | {"arms.a.policy": "paced"}),
    ("arms.a.precision", "int8", "fp32", compute_ctr, TRAINED_MODELS),
    ("arms.a.serving", {}, {"page_size": 12}, compute_session_depth, {}),
    ("arms.a.fleet", {}, {"row_ms": 0.5}, get_utilisation, {}),
    ("arms.a.share", 0.2, 0.7, lambda run: run.report.arms["a"].users, {}),
    ("arms.a.label", "x", "y", lambda run: run.report.arms["a"].label, {}),
    ("arms.a.frozen", False, True, find_first_update_time_s, ONLINE_UPDATES),
    ("arms.a.swan.without", ["cfr"], [], get_parameter_count, TINY_SWAN),
    (
        "arms.a.swan.cc_threshold",
        0.05,
        0,
        lambda run: len(run.cloud_model.scene_graph.key_column_indices),
        TINY_SWAN,
    ),
    (
        "arms.a.swan.neighbours",
        2,
        5,
        lambda run: run.dataset.scene_features.neighbours.shape[1],
        TINY_SWAN,
    ),
    ("arms.a.swan.alpha", 1, 1_000, lambda run: run.swan_losses["cosine"], TINY_SWAN),
    ("arms.a.swan.beta", 1e-3, 0, lambda run: run.swan_losses["cosine"], TINY_SWAN),
    (
        "arms.a.swan.gamma",
        0,
        100,
        lambda run: run.swan_losses["variance"],
        TINY_SWAN | {"arms.a.swan.tau": 1},
    ),
    ("arms.a.swan.tau", 1, 1e-3, lambda run: run.swan_losses["variance"], TINY_SWAN),
    ("arms.a.swan.adaptive_experts", 2, 10, get_parameter_count, TINY_SWAN),
    ("arms.a.swan.shared_experts", 2, 10, get_parameter_count, TINY_SWAN),
    ("incidents.0.start_day", 0, 1, lambda run: list_overloaded_hours(run).min(), OUTAGE),
    ("incidents.0.start_hour", 6, 9, lambda run: list_overloaded_hours(run).min(), OUTAGE),
    ("incidents.0.hours", 2, 5, lambda run: len(list_overloaded_hours(run)), OUTAGE),
    ("incidents.0.daily", False, True, lambda run: len(list_overloaded_hours(run)), OUTAGE),
    ("incidents.0.gpus_lost", 1, 8, compute_timeout_rate, OUTAGE),
    ("incidents.0.traffic", 1, 50, compute_timeout_rate, OUTAGE | {"incidents.0.gpus_lost": 1}),
    (
        "incidents.0.network_slowdown",
        1,
        5,
        compute_session_latency,
        OUTAGE | {"incidents.0.gpus_lost": 1},
    ),
    ("users.count", 100, 500, count_sessions, {}),
    ("users.daily_active", 10**6, 3 * 10**6, get_utilisation, {}),
    ("users.sessions_per_day", 0.65, 2, count_sessions, {}),
    ("users.activity_spread", 0, 1.5, lambda run: run.sessions["user"].value_counts().max(), {}),
    ("users.profile_noise", 0.3, 0.8, compute_profile_error, {}),
    (
        "users.hourly_traffic",
        [1] + [0] * 23,
        [1] * 24,
        lambda run: run.sessions["start_s"].mean(),
        {},
    ),
    ("items.count", 300, 3000, lambda run: run.traces["item"].nunique(), {}),
    ("items.categories", 3, 24, lambda run: run.traces["category"].nunique(), {}),
    ("scenes.evergreen", 4, 30, count_scenes, {}),
    ("scenes.evergreen_traffic", 4, 400, compute_top_scene_share, {}),
    ("scenes.per_day", 1, 7, count_scenes, {}),
    ("scenes.median_days", 0.5, 3, count_scenes, {}),
    ("scenes.traffic_spread", 0, 3, compute_top_scene_share, {}),
    ("scenes.pool_size", 60, 1000, compute_ctr, {}),
    ("scenes.relatedness", 0, 0.8, compute_scene_similarity_correlation, {}),
    ("scenes.calendar.0.name", "z", "x", lambda run: len(run.select_scene("x")), TWO_SCENES),
    (
        "scenes.calendar.0.start_day",
        0,
        0.5,
        lambda run: run.select_scene("x")["start_s"].min(),
        TWO_SCENES,
    ),
    (
        "scenes.calendar.0.end_day",
        0.5,
        1,
        lambda run: run.select_scene("x")["start_s"].max(),
        TWO_SCENES,
    ),
    ("scenes.calendar.0.traffic", 2, 20, lambda run: len(run.select_scene("x")), TWO_SCENES),
    (
        "scenes.calendar.0.bias",
        -1,
        1,
        lambda run: run.select_scene("x")["clicks"].mean(),
        TWO_SCENES,
    ),
    ("scenes.calendar.0.ctr", None, 0.9, has_ctr_mismatch_notice, TWO_SCENES),
    ("scenes.calendar.0.like", None, "y", has_equal_scene_weights, TWO_SCENES),
    ("behaviour.base_click_rate", 0.035, 0.1, compute_ctr, {}),
    ("behaviour.appeal", 0.5, 1.5, compute_ctr, {}),
    ("behaviour.taste", 0.6, 3, compute_ctr, {"arms.a.cloud": "oracle"}),
    ("behaviour.scene_taste", 0.6, 3, compute_ctr, {"arms.a.cloud": "oracle"}),
    ("behaviour.intent", 0, 2, compute_ctr, {}),
    (
        "behaviour.intent_shift",
        0,
        1,
        compute_click_diversity,
        {"behaviour.intent": 6, "behaviour.base_click_rate": 0.005},
    ),
    ("behaviour.fatigue", 0.5, 0.08, compute_ctr, {}),
    ("behaviour.position_decay", 0.5, 0.1, compute_ctr, {}),
    ("behaviour.order_rate", 0.06, 0.3, lambda run: run.compute_ratio("orders", "clicks"), {}),
    ("behaviour.leave_after_click", 0.6, 0.13, compute_session_depth, {}),
    ("behaviour.leave_after_no_click", 0.6, 0.25, compute_session_depth, {}),
    ("behaviour.patience_s", 0.1, 60, compute_session_depth, {}),
    ("behaviour.loyalty", 0, 1, count_sessions, {"behaviour.base_click_rate": 0.6}),
    ("retrieval.profile", 0, 1, compute_ctr, {"behaviour.taste": 2}),
    (
        "retrieval.session",
        0,
        1.9,
        compute_ctr,
        REFRESH_POLICY | {"behaviour.intent": 4, "arms.a.cloud": "oracle"},
    ),
    ("retrieval.diversity", 0, 2, compute_impression_diversity, {}),
    ("retrieval.noise", 5, 0.3, compute_impression_diversity, {}),
    ("retrieval.cost", 0.1, 1, get_utilisation, {}),
    ("serving.retries", 0, 2, compute_session_depth, LOSSY_NETWORK),
    ("serving.backoff_ms", 500, 5_000, compute_session_latency, LOSSY_NETWORK),
    ("serving.candidates", 12, 60, compute_session_depth, {}),
    ("serving.page_size", 3, 6, compute_session_depth, {}),
    ("serving.cache_pages", 4, 1, lambda run: run.compute_ratio("cloud_requests"), {}),
    ("serving.item_bytes", 600, 9000, compute_session_latency, {}),
    ("serving.timeout_ms", 800, 50, compute_timeout_rate, {}),
    ("fleet.gpus", 8, 2, get_utilisation, {}),
    ("fleet.batch_ms", 4, 40, compute_session_latency, {}),
    ("fleet.row_ms", 0.1741, 0.5, compute_session_latency, {}),
    ("fleet.service_ms", {1: 5, 8: 9}, {1: 50, 8: 90}, compute_session_latency, {}),
    (
        "fleet.max_p99_ms_by_class",
        {"weak": 200},
        {"wifi": 200},
        lambda run: run.serving_metrics.meets_p99_limit,
        {},
    ),
    ("fleet.max_batch", 8, 1, get_utilisation, {}),
    ("fleet.queue_size", 64, 2, compute_timeout_rate, {"users.daily_active": 11_000_000}),
    ("fleet.price_per_gpu_hour", 2.5, 5, lambda run: run.compute_ratio("gpu_cost"), {}),
    ("fleet.max_p99_ms", 10, 500, lambda run: run.serving_metrics.meets_p99_limit, {}),
    ("network.jitter", 0.3, 1, lambda run: run.serving_metrics.p99_ms, {}),
    (
        "network.offline_spell_s",
        900,
        1,
        lambda run: run.compute_ratio("fallbacks", "refreshes"),
        REFRESH_POLICY | {"network.classes.wifi.offline": 0.5},
    ),
    ("network.classes.x.share", 0.1, 0.9, compute_session_latency, TWO_NETWORKS),
    ("network.classes.wifi.latency_ms", 20, 200, compute_session_latency, {}),
    ("network.classes.x.p50_ms", 20, 90, compute_session_latency, MEASURED_NETWORK),
    ("network.classes.x.p95_ms", 100, 250, compute_session_latency, MEASURED_NETWORK),
    ("network.classes.x.p99_ms", 300, 700, compute_session_latency, MEASURED_NETWORK),
    (
        "network.classes.x.samples",
        [9, 20],
        [9, 99],
        compute_session_latency,
        {"network.classes": {"x": {}}},
    ),
    ("network.classes.wifi.mbps", 50, 1, compute_session_latency, {}),
    ("network.classes.wifi.loss", 0.001, 0.3, compute_timeout_rate, {}),
    ("network.classes.wifi.offline", 0, 0.3, compute_timeout_rate, {}),
    ("phones.classes.x.share", 0.1, 0.9, compute_session_latency, TWO_PHONES),
    ("phones.classes.low-end.inference_ms", 15, 500, compute_session_latency, DEVICE_POLICY),
    (
        "training.warmup_days",
        1,
        3,
        lambda run: len(run.cloud_model.scene_graph.training_scene_ids),
        TINY_SWAN,
    ),
    ("training.warmup_users", 120, 240, lambda run: len(run.warmup_log), TINY_SWAN),
    ("training.exploration", 1, 0, lambda run: run.warmup_log.clicked.mean(), TINY_SWAN),
    ("training.epochs", 3, 1, compute_training_loss, TINY_SWAN),
    (
        "training.randomized_days",
        1,
        2,
        lambda run: len(run.labelled_decisions.decisions),
        RANDOMIZED_PERIOD,
    ),
    (
        "training.randomized_users",
        150,
        300,
        lambda run: len(run.labelled_decisions.decisions),
        RANDOMIZED_PERIOD,
    ),
    ("updates.every_minutes", 600, 900, find_first_update_time_s, ONLINE_UPDATES),
    ("updates.delay_minutes", 10, 300, find_first_update_time_s, ONLINE_UPDATES),
    (
        "controller.horizon",
        1,
        12,
        lambda run: np.mean(run.labelled_decisions.decisions.outcome > 0),
        RANDOMIZED_PERIOD,
    ),
    (
        "controller.learner",
        "t",
        "x",
        lambda run: run.labelled_decisions.uplift.sum(),
        RANDOMIZED_PERIOD,
    ),
    (
        "controller.smoothing",
        0.9,
        0.01,
        compute_meta_request_rate,
        RANDOMIZED_PERIOD | {"arms.a.policy": "meta", "arms.a.epsilon": 0.01},
    ),
    ("engine.window_minutes", 480, 30, compute_ctr, REFRESH_POLICY | {"arms.a.epsilon": 0.1}),
    ("engine.shard_users", 50, 500, compute_refresh_rate, REFRESH_POLICY | {"arms.a.epsilon": 0.1}),
]


@pytest.fixture(scope="module")
def get_run(small_run, reranker):
    """Yield a function that returns the cached `LazyRun` with one setting changed.

    To save time, the re-ranker is a stub, cloud models are not exported, and threshold calibration
    is short. None of the cases depends on those steps.
    """
    get_cached_run = cache(lambda json_text: LazyRun(Scenario.model_validate_json(json_text)))

    def get_run_with_setting(base_changes, key, value):
        changes = {**base_changes, key: value}
        if changes.get("training") is SMALL_RUN_TRAINING:
            changes["training"] = small_run.scenario.training.model_dump()
        if key.endswith("x.share"):
            changes[key.replace(".x.", ".y.")] = 1 - value
        return get_cached_run(load_scenario(BASE_SCENARIO, changes).model_dump_json())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cygnet.pipeline.pretest.train_reranker_on_warmup", lambda *_: reranker)
        patch.setattr("cloud.training.export_network", lambda *_: b"unused")
        patch.setattr("cygnet.pipeline.pretest._CALIBRATION_SESSION_COUNT", 200)
        yield get_run_with_setting


@pytest.mark.parametrize(
    ("key", "lowering_value", "raising_value", "measure", "base_changes"),
    CASES,
    ids=[key for key, *_ in CASES],
)
def test_setting_changes_the_result_in_the_documented_direction(
    key, lowering_value, raising_value, measure, base_changes, get_run
):
    low = measure(get_run(base_changes, key, lowering_value))
    high = measure(get_run(base_changes, key, raising_value))
    if key in UNDIRECTED_KEYS:
        assert low != high
    else:
        assert low < high


def test_cases_cover_every_documented_setting():
    documented_keys = set()
    for heading, table in re.findall(r"## (.*)\n([^#]*)", render_settings_reference()):
        prefix = "" if heading == "Top level" else f"{heading.strip('`')}."
        names = re.findall(r"^\| `(\w+)`", table, re.MULTILINE)
        documented_keys |= {prefix + name for name in names}
    leaf_keys = {
        key
        for key in documented_keys
        if not any(other_key.startswith(f"{key}.") for other_key in documented_keys)
    }
    # The reference writes NAME for the name of an arm or a class, and N for a list index.
    tested_keys = {
        re.sub(r"^(arms|\w+\.classes)\.[\w-]+", r"\1.NAME", key).replace(".0.", ".N.")
        for key, *_ in CASES
    }
    assert tested_keys == leaf_keys - UNCOVERED_KEYS
