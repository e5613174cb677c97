"""The forms of the New run page."""
