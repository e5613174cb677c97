"""`diagnose`, the uplift diagnostics of the controllers."""

import cygnet


def test_predicted_uplift_matches_true_uplift_under_strong_intent(small_scenario, capsys):
    changes = {
        "arms": {"a": {"cloud": "oracle"}},
        "behaviour.intent": 4,
        "behaviour.intent_shift": 0.3,
        "training.randomized_users": 10_000,
    }
    diagnosis = cygnet.diagnose(small_scenario, changes, workers=1)
    top_group, *_, bottom_group = diagnosis.models["paced"].groups
    assert top_group.true.low > bottom_group.true.high
    assert top_group.predicted / 3 < top_group.true.value < 3 * top_group.predicted
    assert diagnosis.qini.shape == (21, 2)
    assert len(diagnosis.groups) == 10
    horizon = small_scenario.controller.horizon
    assert [model.horizon for model in diagnosis.models.values()] == [horizon, None]
    assert str(horizon) in diagnosis.models["meta"].outcome
    diagnosis.print()
    assert capsys.readouterr().out.count("AUUC") == 2
