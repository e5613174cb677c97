"""Gibbs sampling of a fitted world's click, order and session models."""
