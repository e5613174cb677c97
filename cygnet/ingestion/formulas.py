"""Escape text that a spreadsheet would run as a formula."""

import re

FORMULA_PREFIX_PATTERN = r"'*\s*[-=+@]"
"""The start of a formula. Leading quotes match too, so that escaping is reversible."""


def escape_formula(cell: object) -> object:
    """Prefix a quote to a string that starts like a formula. Return other cells unchanged."""
    return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA_PREFIX_PATTERN, cell) else cell
