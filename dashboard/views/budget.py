"""The Budget page: the gain and the cost of each re-fresh budget ε."""

import shlex
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

import streamlit as st

from cygnet.analysis.reports.sweep import Recommendation, SweepPoint
from cygnet.display import glossary
from cygnet.display.charts import serving
from cygnet.display.colours import assign_policy_colours
from cygnet.results.frames import flatten_to_frame
from cygnet.results.runs import Run
from cygnet.results.sweeps import Sweep
from cygnet.tuning.sweep_arms import DEFAULT_SWEEP_POLICIES
from dashboard import fields, job_control, run_store, run_view, sweep_store, widgets
from dashboard.text import format_message
from dashboard.views import fleet, point_estimate, session_trace
from dashboard.widgets import Column
from scenarios.errors import InputError
from scenarios.loader import load_scenario, parse_override_assignments
from scenarios.messages import join_messages
from scenarios.policies import POLICY_SPECS
from scenarios.schema import Scenario

_DEPLOYABLE_BUDGETED_POLICIES = [
    name
    for name, spec in POLICY_SPECS.items()
    if spec.budget_requirement == "needed" and not spec.is_oracle
]
_POLICIES = list(dict.fromkeys([*DEFAULT_SWEEP_POLICIES, *_DEPLOYABLE_BUDGETED_POLICIES]))
_POLICY_TOOLTIP = "The rule that decides when to re-fresh. " + " ".join(
    f"{name}: {POLICY_SPECS[name].description}." for name in _POLICIES
)
_DEFAULT_EPSILON = 0.1

# The setting, label and tooltip of each input, by query parameter.
_SETTING_INPUTS = {
    "gpus": ("fleet.gpus", "GPUs", None),
    "daily": ("users.daily_active", "Daily users", None),
    "price": ("fleet.price_per_gpu_hour", "GPU price an hour", None),
    "limit": ("fleet.max_p99_ms", "p99 limit (ms)", glossary.P99_LATENCY.definition),
    "value": (
        "order_value",
        "Order value",
        "What one order earns. With it, the page also recommends the number of GPUs.",
    ),
}
_POINT_COLUMNS = {
    "policy": Column("Policy"),
    "epsilon": Column("ε", "%.2f", glossary.EPSILON.definition),
    "is_estimate": Column(
        "Estimate", None, "Estimated from the response curve, and not simulated."
    ),
    "refresh_rate": Column("Re-fresh rate", "%.1f%%"),
    **widgets.build_lift_columns("gain", "Gain"),
    "service_p99_ms": Column("p99 latency", "%.0f ms", glossary.P99_LATENCY.definition),
    "service_gpu_cost_per_1000_sessions": Column("Cost per 1,000 sessions", "%.4f"),
    "gpus_needed": Column("GPUs needed", "%d"),
    "provisioned_cost": Column("Their daily cost", "%.0f"),
    "net_value": Column(
        "Daily net value", "%+.0f", "The value of the extra orders, minus the cost of extra GPUs."
    ),
}


def render_page(run_name: str) -> None:
    run = run_store.load_run(run_name)
    if run.scenario is None:
        st.info(
            "This run is a real test, and its log cannot show the effect of another budget. "
            "To simulate one, fit a world to the log under New run."
        )
        return
    if run_store.is_provisional(run_name):
        st.info("The gain and the cost of each ε are computed when the run has finished.")
    else:
        _render_tuning_section(run, run.scenario)
    widgets.render_section_header(
        "Load and latency in this run",
        "Each arm's full rollout, on the run's own fleet. Incidents are shaded.",
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        view = run_view.render_view_selector(run_name)
    fleet.render_fleet_section(view, run.scenario)
    session_trace.render_session_trace(view)


def _render_setting_inputs(scenario: Scenario) -> list[str]:
    """Render the inputs, and return `KEY=VALUE` for each that differs from `scenario`."""
    assignments = []
    for query_key, (setting, label, tooltip) in _SETTING_INPUTS.items():
        value = attrgetter(setting)(scenario)
        default_text = "" if value is None else f"{value:.12g}"
        binding = fields.bind_query_param(query_key, st.query_params.get(query_key, default_text))
        text = st.text_input(label, help=tooltip, placeholder="None", **binding).strip()
        if text != default_text:
            assignments.append(f"{setting}={text or 'null'}")
    return assignments


@st.fragment
def _render_tuning_section(run: Run, run_scenario: Scenario) -> None:
    """Render all that depends on the inputs. As a fragment, it reruns on its own."""
    with st.container(horizontal=True):
        policy = fields.render_url_selectbox("Policy", _POLICIES, "policy", _POLICY_TOOLTIP)
        assignments = _render_setting_inputs(run_scenario)
    try:
        scenario = load_scenario(run_scenario, parse_override_assignments(assignments))
    except InputError as error:
        st.error(format_message(error.message))
        return
    with st.container():
        recommendation = _render_recommendation(run, scenario, policy, assignments)
    epsilon = _render_epsilon_slider(scenario)
    chart_column, estimate_column = st.columns([2, 1], gap="large")
    with estimate_column:
        point_estimate.render_point_estimate(scenario, policy, epsilon)
    with chart_column:
        chart_container = st.container()
        with st.container(horizontal=True, vertical_alignment="center"):
            shows_all_policies = fields.render_url_toggle(
                "Compare the policies", "compare", default=run_store.is_read_only()
            )
            _render_export_button(run, scenario, policy, epsilon)
        points = _list_points(scenario, policy, shows_all_policies)
        table = flatten_to_frame(SweepPoint, points)
        colours = assign_policy_colours(run.report, scenario)
        chart = serving.plot_frontier(table, colours, epsilon, recommendation)
        with chart_container:
            if points:
                widgets.render_lift_chart(chart, table, "gain")
            else:
                widgets.render_chart(chart, "No point has been simulated yet.")
    st.caption(
        "Gains are in clicks per user over the policy `device`, for all users. The metric, "
        "baseline and segment below do not affect them."
    )
    if points:
        with st.expander("All points"):
            widgets.render_table(table, _POINT_COLUMNS, f"{run.path.name}_frontier")


def _render_recommendation(
    run: Run, scenario: Scenario, policy: str, assignments: list[str]
) -> Recommendation | None:
    """Render and return the recommendation: confirmed if it is stored, or else estimated."""
    decision_container = st.container()
    estimated = sweep_store.poll_estimates(scenario, policy, "curve")
    sweep = sweep_store.find_sweep(scenario, policy)
    if estimated and not sweep and not run_store.is_read_only():
        sweep = sweep_store.poll_sweep(scenario, policy, "sweep")
    else:
        job_control.release_slot("sweep")
    report = sweep.report if sweep else estimated
    if report is None:
        if run_store.is_read_only():
            st.info("This store has no frontier for this policy. Create one with `cygnet sweep`.")
        return None

    recommendation = report.recommended
    reasons = [recommendation.reason]
    if recommendation.best_fleet:
        reasons.append(recommendation.best_fleet.reason)
    is_final = recommendation.policy is not None and not recommendation.is_estimate
    with decision_container:
        widgets.render_decision(join_messages(" ", reasons), is_final)
        widgets.render_warnings(
            [*report.notices, *(sweep.manifest.staleness_notices if sweep else ())]
        )
    if sweep:
        st.code(_format_sweep_command(sweep, run, assignments), "sh", wrap_lines=True)
    return recommendation


def _format_sweep_command(sweep: Sweep, run: Run, assignments: list[str]) -> str:
    """Return the shell command that reproduces `sweep`."""
    run_path = run.path
    if run_store.is_read_only():  # A hosted dashboard does not reveal absolute paths.
        run_path = Path(run_store.get_directory().name, run.path.name)
    options = [f"--policy={','.join(sweep.points['policy'].unique())}"]
    if not sweep.points["is_estimate"].any():
        options.append(f"--epsilon={','.join(map(str, sweep.points['epsilon'].unique()))}")
    options += [f"--set={assignment}" for assignment in assignments]
    return shlex.join(["cygnet", "sweep", str(run_path / "scenario.yaml"), *options])


def _list_points(
    scenario: Scenario, policy: str, includes_other_policies: bool
) -> list[SweepPoint]:
    """Return the estimated points, replaced by simulated ones where those are stored.

    The missing curves of the other policies are simulated one at a time.
    """
    policies = _POLICIES if includes_other_policies else [policy]
    reports = {name: sweep_store.load_estimates(scenario, name) for name in policies}
    missing_policies = [name for name in policies if name != policy and reports[name] is None]
    if missing_policies:
        sweep_store.poll_estimates(scenario, missing_policies[0], "other curve")
    else:
        job_control.release_slot("other curve")
    points = {
        (point.policy, point.epsilon): point
        for report in reports.values()
        if report
        for point in report.points
    }
    points |= sweep_store.load_simulated_points(scenario)
    return [points[key] for key in sorted(points) if includes_other_policies or key[0] == policy]


def _render_epsilon_slider(scenario: Scenario) -> float:
    epsilon = scenario.arm_to_tune.epsilon or _DEFAULT_EPSILON
    with suppress(KeyError, ValueError):
        epsilon = min(max(0.0, float(st.query_params["epsilon"])), 1.0)
    selected_epsilon: float = st.slider(
        "Re-fresh budget ε",
        min_value=0.0,
        max_value=1.0,
        step=0.01,
        help=glossary.EPSILON.definition,
        **fields.bind_query_param("epsilon", epsilon),
    )
    return round(selected_epsilon, 4)


def _render_export_button(run: Run, scenario: Scenario, policy: str, epsilon: float) -> None:
    if run_store.is_read_only() or not POLICY_SPECS[policy].is_exportable:
        return
    description = f"{policy} at ε = {epsilon:g}"
    tooltip = "Creates the files to deploy: ONNX models, test vectors and the gateway's rule."
    if st.button(f"Export {description}", help=tooltip, icon=":material/package_2:"):
        job_control.start_job(
            f"Exporting {description}",
            "export",
            run_path=run.path,
            scenario=scenario.model_dump(mode="json"),
            policy=policy,
            epsilon=epsilon,
            out=run_store.get_directory(),
        )
