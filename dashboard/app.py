"""The dashboard's entry point: `cygnet dashboard`, or `streamlit run dashboard/app.py`."""

import streamlit as st

from dashboard import navigation, privacy, streamlit_internals

st.set_page_config(page_title="Cygnet", page_icon="🦢", layout="wide")
streamlit_internals.disable_ip_lookup()
streamlit_internals.retain_downloads()
if privacy.is_allowed_host():
    navigation.render_app()
else:
    st.error(
        "This dashboard accepts requests only for 127.0.0.1 and localhost. To allow another host "
        "name, add it to Streamlit's `server.allowedHosts` option."
    )
