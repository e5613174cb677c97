"""Check the Host header, which protects a dashboard on the loopback address from DNS rebinding."""

from urllib.parse import urlsplit

import streamlit as st

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


def is_allowed_host() -> bool:
    """Return False if a server on the loopback address was requested under another host name.

    Streamlit does this check itself when `server.allowedHosts` is set. Under plain `streamlit run`,
    none of Cygnet's code runs early enough to set that option.
    """
    is_loopback_server = st.get_option("server.address") in LOOPBACK_HOSTS
    if not is_loopback_server or st.get_option("server.allowedHosts"):
        return True
    host_header = st.context.headers.get("Host", "localhost")
    return urlsplit(f"//{host_header}").hostname in LOOPBACK_HOSTS
