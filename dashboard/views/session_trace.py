"""The Budget page's section that shows one user's session, page by page, in two arms."""

import pandas as pd
import streamlit as st

from dashboard import fields, widgets
from dashboard.run_view import RunView
from dashboard.text import escape_markdown
from sim.protocols import Mechanism

_MECHANISM_LABELS = {
    Mechanism.CLOUD: "Cloud's order",
    Mechanism.DEVICE: "Re-ranked on the phone",
    Mechanism.REFRESH: "Re-fresh",
}
# Indexed by an impression's clicks plus its orders.
_ITEM_BADGE_TEMPLATES = (":gray-badge[{}]", ":green-badge[✓ {}]", ":violet-badge[★ {}]")
_MAX_LISTED_SESSIONS = 200


def render_session_trace(view: RunView) -> None:
    run = view.run
    widgets.render_section_header(
        "One session in two arms", "The same user at the same time, with the same random numbers."
    )
    if run.traces.empty:
        st.caption("None of the traced users had a session during the test.")
        return
    impressions = _render_session_selector(run.traces)
    labels = run.report.arm_labels
    default_arm_by_query_key = {"left": view.baseline, "right": list(labels)[-1]}
    cells = st.columns(2, gap="large")
    for cell, (query_key, default) in zip(cells, default_arm_by_query_key.items(), strict=True):
        with cell:
            arm_name = fields.render_url_selectbox("Arm", labels, query_key, default=default)
            arm_impressions = impressions[impressions["arm"] == arm_name]
            if arm_impressions.empty:
                st.caption("In this arm, the user did not visit, or left before the first page.")
            else:
                st.table(_build_page_table(arm_impressions), border="horizontal", hide_index=True)
    st.caption("Each badge is an item. :green-badge[✓ Clicked] :violet-badge[★ Ordered]")
    widgets.render_csv_download(impressions, view.build_file_stem("session"))


def _render_session_selector(traces: pd.DataFrame) -> pd.DataFrame:
    """Return the selected session's rows of `traces`. Sessions with a re-fresh are listed first."""
    sessions = traces.groupby(["user", "session"]).agg(
        scene=("scene", "first"),
        time=("time", "min"),
        asked=("asked", "max"),
        clicks=("click", "sum"),
    )
    sessions = sessions.sort_values(["asked", "clicks"], ascending=False)
    records = sessions[:_MAX_LISTED_SESSIONS].reset_index().to_dict("records")
    session_by_code = {f"{record['user']}-{record['session']}": record for record in records}
    labels = {
        code: f"User {session['user']}, {session['time']:%d %b %H:%M:%S}, in {session['scene']}"
        for code, session in session_by_code.items()
    }
    selected = session_by_code[fields.render_url_selectbox("Session", labels, "session")]
    is_selected = (traces["user"] == selected["user"]) & (traces["session"] == selected["session"])
    impressions: pd.DataFrame = traces[is_selected]
    return impressions


def _build_page_table(impressions: pd.DataFrame) -> pd.DataFrame:
    """Return one row of Markdown for each page of one session in one arm."""
    rows = []
    for page_number, items in impressions.sort_values("position").groupby("page"):
        requested, served = items[["asked", "served"]].iloc[0]
        decision = _MECHANISM_LABELS[requested] if page_number != 1 else "Initial ranking"
        if page_number != 1 and requested != served:
            decision += " (failed)"
        if requested == Mechanism.REFRESH:
            decision = f"**{decision}**"
        badge_indices = items["click"] + items.get("order", 0)
        badges = [
            _ITEM_BADGE_TEMPLATES[index].format(escape_markdown(str(item)))
            for index, item in zip(badge_indices, items["item"], strict=True)
        ]
        rows.append({"Page": str(page_number), "Decision": decision, "Items": " ".join(badges)})
    return pd.DataFrame(rows)
