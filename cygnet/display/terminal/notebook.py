"""Show terminal output in a notebook."""

import html
import io
from collections.abc import Callable
from contextlib import redirect_stdout


def render_terminal_html(print_result: Callable[[], None]) -> str:
    """Return what `print_result` prints, as preformatted HTML."""
    with redirect_stdout(io.StringIO()) as output:
        print_result()
    return f'<pre style="line-height: 1.25">{html.escape(output.getvalue())}</pre>'
