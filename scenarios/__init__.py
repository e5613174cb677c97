"""The scenario schema, its loader and the bundled scenarios."""
