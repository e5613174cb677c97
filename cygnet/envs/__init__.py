"""Gymnasium environments for training a re-fresh policy."""
