"""Altair charts. A function whose data can be empty returns None in that case."""
