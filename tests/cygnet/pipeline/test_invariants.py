"""Invariants that must hold in every world, checked on scenarios with extreme settings."""

import json
import random

import pandas as pd
import pytest

import cygnet
from cygnet.plugins import Choice

# A case's name seeds its random choices.
EDGE_CASES = {
    "one user": {"users.count": 1},
    "one scene": {"scenes.evergreen": 1, "scenes.per_day": 0},
    "no scene": {"scenes.evergreen": 0, "scenes.per_day": 0},
    "fleeting scenes": {"scenes.evergreen": 0, "scenes.per_day": 30, "scenes.median_days": 0.01},
    "a pool smaller than a page": {"scenes.pool_size": 4},
    "a ragged last page": {"scenes.pool_size": 17, "serving.cache_pages": 1},
    "a dead fleet": {"fleet.gpus": 0},
    "an overloaded fleet": {"fleet.gpus": 1},
    "an outage": {"incidents": [{"start_hour": 11, "hours": 3, "gpus_lost": 99}]},
    "a lossy network": {"network.classes.wifi.loss": 0.5},
    "nobody leaves": {"behaviour.leave_after_click": 0, "behaviour.leave_after_no_click": 0},
    "everyone clicks": {"behaviour.base_click_rate": 0.99, "behaviour.order_rate": 1},
    "keen users": {"users.count": 20, "users.sessions_per_day": 20},
    "shards": {"engine.shard_users": 60},
}
COMBINABLE_EDGE_CASES = list(EDGE_CASES)[3:]
EPSILON_BY_ARM = {"none": 0, "all": 1, "some": 0.3}


class AlternatingPolicy:
    """Cycles through all three mechanisms."""

    def decide(self, moment):
        mechanism = (moment.phone.user + moment.phone.depth // 6) % 3
        return Choice(mechanism, mechanism % 2)


@pytest.mark.parametrize("edge_case", EDGE_CASES)
def test_invariants_hold_for_extreme_settings(edge_case, reranker, tmp_path, monkeypatch):
    # Most of these worlds have too little training data, and the invariants hold for any re-ranker.
    monkeypatch.setattr("cygnet.pipeline.pretest.train_reranker_on_warmup", lambda *_: reranker)
    rng = random.Random(edge_case)
    changes = {
        "seed": rng.randrange(10**9),
        **EDGE_CASES[rng.choice(COMBINABLE_EDGE_CASES)],
        **EDGE_CASES[edge_case],
    }
    arms = {
        name: {
            "cloud": rng.choice(["default", "random", "oracle"]),
            "policy": rng.choice(["refresh", "random", "oracle", "plugin:alternating"]),
            "epsilon": epsilon,
        }
        for name, epsilon in EPSILON_BY_ARM.items()
    }
    scenario = {
        "replicates": 1,
        "days": 1,
        "users": {"count": 120},
        "engine": {"window_minutes": 360},
        "arms": arms,
    }
    log_path = tmp_path / "log.parquet"
    plugins = {"alternating": AlternatingPolicy}
    run = cygnet.run(scenario, changes, log=log_path, out=tmp_path, workers=1, plugins=plugins)
    impressions = pd.read_parquet(log_path)

    assert_session_totals_are_bounded(run.sessions)
    assert not impressions.duplicated(["user", "session", "item"]).any()
    assert not run.traces.duplicated(["arm", "user", "session", "item"]).any()
    assert_totals_match_log(run, impressions)
    if edge_case != "one user":  # One user may have no session.
        can_serve = changes.get("fleet.gpus") != 0 and edge_case != "no scene"
        assert run.sessions["impressions"].any() == can_serve
    json.loads(run.to_json(), parse_constant=pytest.fail)


def assert_session_totals_are_bounded(sessions):
    totals = sessions.groupby(["view", "arm"], observed=True).sum(numeric_only=True)
    for (_, arm), total in totals.iterrows():
        assert total["refreshes"] <= EPSILON_BY_ARM[arm] * total["decisions"]
    assert (sessions["orders"] <= sessions["clicks"]).all()
    assert (sessions["clicks"] <= sessions["impressions"]).all()
    assert (sessions["expected_clicks"] <= sessions["impressions"]).all()


def assert_totals_match_log(run, impressions):
    """Assert that the arm table, the scene table and the impression log have the same totals."""
    for column, aggregation in (("impressions", "size"), ("clicks", "sum")):
        scene_totals = run.scenes.groupby("arm")[column].sum()
        log_totals = impressions.groupby("arm", observed=True)["click"].agg(aggregation)
        for totals in (scene_totals, log_totals):
            actual = totals.reindex(run.arms.index, fill_value=0)
            assert actual.to_dict() == run.arms[column].to_dict()
