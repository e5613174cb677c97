"""Render a run as HTML."""
