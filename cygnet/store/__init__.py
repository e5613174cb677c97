"""Directories of stored results, their manifests and their migrations."""
