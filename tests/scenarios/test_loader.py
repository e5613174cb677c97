"""Tests of loading, overriding and validating scenarios."""

from pathlib import Path

import pytest

from scenarios.errors import InputError
from scenarios.loader import BUNDLED_SCENARIOS, load_scenario, parse_override_assignments
from scenarios.schema import Scenario
from scenarios.template import render_settings_reference, render_starter_scenario
from scenarios.yaml_io import dump_yaml

ARMS_YAML = "arms:\n  a: {cloud: ple}\n  b: {cloud: swan, policy: meta}\n"


def make_alias_bomb(template):
    """Return YAML that expands to 2⁶⁰ values. `template` refers twice to the previous anchor."""
    lines = [f"v{level + 1}: &{level + 1} {template.format(level)}\n" for level in range(60)]
    return "v0: &0 {a: b}\n" + "".join(lines)


@pytest.fixture
def load_text(tmp_path):
    """Return a function that loads `text` from a file, with `KEY=VALUE` overrides."""

    def write_and_load(text, *changes):
        path = tmp_path / "my.yaml"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return load_scenario(path, parse_override_assignments(changes))

    return write_and_load


def test_only_arms_are_required(load_text):
    scenario = load_text(ARMS_YAML)
    assert (scenario.name, scenario.control, scenario.arms["b"].epsilon) == ("my", "a", 0.1)


@pytest.mark.parametrize("name", BUNDLED_SCENARIOS)
def test_bundled_scenario_round_trips_through_yaml(name, load_text):
    scenario = load_scenario(name)
    assert scenario.name == name
    assert load_text(dump_yaml(scenario.model_dump(mode="json"))) == scenario


def test_starter_scenario_has_default_values(load_text):
    scenario = load_text(render_starter_scenario("my"))
    label_overrides = {f"arms.{arm}.label": None for arm in scenario.arms}
    assert scenario == Scenario(name="my", arms=load_scenario("launch", label_overrides).arms)


@pytest.mark.parametrize("spelling", ["0.01", "1e-2", "1%", "'1 %'", ".01"])
def test_fraction_accepts_decimals_exponents_and_percentages(spelling, load_text):
    assert (
        load_text(f"arms: {{a: {{policy: meta, epsilon: {spelling}}}}}").arms["a"].epsilon == 0.01
    )


def test_names_are_not_coerced_to_booleans_or_numbers(load_text):
    scenario = load_text("arms: {no: , 007: , 1.10: , 春节: }")
    assert list(scenario.arms) == ["no", "007", "1.10", "春节"]
    assert load_text(dump_yaml(scenario.model_dump(mode="json"))) == scenario


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings_are_accepted(encoding, load_text):
    assert load_text(ARMS_YAML.replace("\n", "\r\n").encode(encoding)) == load_text(ARMS_YAML)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (ARMS_YAML + "dayz: 3", "dayz: unknown key. Did you mean 'days'?"),
        (ARMS_YAML + "users: {cuont: 3}", "users.cuont: unknown key. Did you mean 'count'?"),
        (ARMS_YAML + "days: 1.5", "days: expected an integer"),
        (ARMS_YAML + "days: !!int x", "days: expected an integer"),
        (ARMS_YAML + "start_date: !!timestamp x", "start_date: expected a date"),
        (ARMS_YAML + "  c: {frozen: !!bool x}", "arms.c.frozen: expected true or false"),
        (ARMS_YAML + "users: !!map x", "not valid YAML"),
        (ARMS_YAML + "users: !!set [x]", "not valid YAML"),
        (ARMS_YAML + "days: yes", "days: expected an integer"),
        (ARMS_YAML + "users: 5000", "users: expected `key: value` settings, got '5000'"),
        (
            ARMS_YAML + "users: {count: 99999999999}",
            "users.count: expected a value of at most 10,000,000",
        ),
        (ARMS_YAML + "behaviour: {intent: nan}", "behaviour.intent: expected a finite number"),
        (ARMS_YAML + "  a: {}", "line 4: duplicate name 'a'"),
        (
            "arms: {a: {policy: meta, epsilon: 1.5}}",
            "a.epsilon: expected a value of at most 1, got '1.5'",
        ),
        ("arms: {a: {cloud: swam}}", "arms.a.cloud: unknown name 'swam'. Did you mean 'swan'?"),
        (ARMS_YAML + "design: splt", "design: unknown name 'splt'. Did you mean 'split'?"),
        ("arms: {a: {swan: {without: [srgg]}}}", "without.0: unknown name 'srgg'. Did you mean"),
        ("arms: {a: {precision: x}}", "precision: unknown name 'x'. Choose from: int8, fp32."),
        ("arms: {a: {share: 0}}", "arms.a.share: expected a value greater than 0, got '0'"),
        (
            "arms: {a: {serving: {retries: 11}}}",
            "a.serving.retries: expected a value of at most 10",
        ),
        ("arms: {}", "arms: expected 1 or more entries, got 0"),
        ("arms: {a: {epsilon: 0.1}}", "arms.a: policy 'cloud' never re-freshes"),
        ("arms: {a: {share: 0.7}, b: {share: 0.7}}", "shares must sum to at most 1"),
        ("arms: {a: {share: 1}, b: }", "leave some users"),
        ("arms: {a: {label: b}, b: }", "two arms would be shown as 'b'"),
        ("arms: {a: [", "line 1: not valid YAML"),
        ("arms:\n\ta: {}", "line 2: not valid YAML"),
        ("arms: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("name: café".encode("cp1252"), "Save the file as UTF-8"),
        ("days: 3", "arms: is missing"),
        ("", "contains no settings"),
        ("[" * 5000, "nested too deeply"),
        ("arms: &self {a: *self}", "over 100,000 values"),
        (make_alias_bomb("[*{0}, *{0}]"), "over 100,000 values"),
        (make_alias_bomb("{{<<: [*{0}, *{0}]}}"), "over 100,000 values"),
        pytest.param("#" * 5_000_001, "at most 5,000,000 bytes", id="a large file"),
        pytest.param("name: " + "x" * 1001, "over 1,000 characters", id="a long value"),
        (ARMS_YAML + "users: {count: 10,000}", "write numbers without commas"),
        (ARMS_YAML + "days: 366", "days: expected a value of at most 365, got '366'"),
        (
            "arms: {" + ", ".join(map(str, range(51))) + "}",
            "arms: expected at most 50 entries",
        ),
        (ARMS_YAML + "days: 365\nusers: {count: 1000000}", "237,250,000 sessions in one arm"),
        (ARMS_YAML + "days: 365\nscenes: {per_day: 200}", "scenes, and the limit is 20,000"),
        (ARMS_YAML + "training: {warmup_users: 200000, warmup_days: 99}", "training.warmup_users"),
    ],
)
def test_invalid_file_error_names_the_file_key_and_fix(text, expected, load_text):
    with pytest.raises(InputError, match=r"my\.yaml: ") as exception_info:
        load_text(text)
    assert expected in str(exception_info.value)


def test_nested_override_preserves_other_defaults(load_text):
    scenario = load_text(
        ARMS_YAML, "arms.b.epsilon=20%", "network.classes.wifi.loss=0.5", "arms.c={}"
    )
    assert scenario.arms["b"].epsilon == 0.2
    assert list(scenario.arms) == ["a", "b", "c"]
    assert scenario.network.classes["wifi"].loss == 0.5
    assert scenario.network.classes["weak"] == load_text(ARMS_YAML).network.classes["weak"]


def test_override_does_not_affect_an_arm_with_the_same_yaml_anchor(load_text):
    scenario = load_text("arms: {one: &same {cloud: ple}, two: *same}", "arms.two.cloud=swan")
    assert [arm.cloud for arm in scenario.arms.values()] == ["ple", "swan"]


@pytest.mark.parametrize(
    ("assignment", "expected", "expected_parameter"),
    [
        ("days", "expected KEY=VALUE", "changes"),
        ("days=[", "not valid YAML", "changes"),
        ("user.count=5", "Did you mean 'users'?", None),
        ("arms.mta.cloud=ple", "Did you mean 'meta'?", "changes"),
        ("days.x=5", "has no nested settings", "changes"),
        ("arms.meta.epsilon=2", "launch with `changes`: arms.meta.epsilon", None),
    ],
)
def test_invalid_override_is_rejected(assignment, expected, expected_parameter):
    with pytest.raises(InputError) as exception_info:
        load_scenario("launch", parse_override_assignments([assignment]))
    assert expected in str(exception_info.value)
    assert exception_info.value.parameter == expected_parameter


def test_arms_without_a_share_divide_the_remainder_equally(load_text):
    assert load_text("arms: {a: {share: 50%}, b: , c: }").shares == {"a": 0.5, "b": 0.25, "c": 0.25}


def test_settings_reference_matches_the_schema():
    reference_path = Path(__file__).parents[2] / "docs" / "settings.md"
    assert reference_path.read_text("utf-8") == render_settings_reference(), "run `make docs`"
