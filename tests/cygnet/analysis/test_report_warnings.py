"""Interference between the arms of a split test."""

import cygnet
from cygnet.analysis.notices.tuning import TuningNotice


def test_busy_shared_fleet_biases_the_split_test_and_power_warns(small_run, tmp_path):
    changes = {
        "arms": {"device": {"policy": "device"}, "refresh": {"policy": "refresh"}},
        "days": 1,
        "fleet.gpus": 2,
        "users.count": 4000,
        "users.daily_active": 2_800_000,
        "engine.window_minutes": 240,
    }
    power = cygnet.power(small_run.scenario, changes, draws=100)
    assert power.notices[0].code == TuningNotice.RESAMPLING_IGNORES_INTERFERENCE

    run = cygnet.run(small_run.scenario, changes, out=tmp_path)
    agreement = run.report.arms["refresh"].agreement
    assert agreement.has_interference
    assert not agreement.explained
