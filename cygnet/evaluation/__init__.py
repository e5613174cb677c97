"""Offline metrics and diagnostics of trained models."""
