"""The one-page HTML report, and the escaping of names that come from a log."""

import pandas as pd

import cygnet
from cygnet.results.frames import encode_csv
from dashboard.text import escape_markdown


def test_names_are_escaped_in_markdown_html_and_csv(tmp_path):
    assert escape_markdown("![x](y)") == r"\!\[x\]\(y\)"

    log = pd.DataFrame({"arm": ["a", "<script>"], "click": 1, "scene": "=1+1"})
    run = cygnet.analyze(log, "a", name="<b>", out=tmp_path)
    html = (run.path / "report.html").read_text("utf-8")
    assert "&lt;script&gt;" in html
    for active_content in ("<script", "http", "src="):
        assert active_content not in html
    assert "\n'=1+1,a," in encode_csv(run.scenes).decode("utf-8-sig")
