"""Fit a simulated world to a real log, and measure the fit."""
