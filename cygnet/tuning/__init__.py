"""The ε frontier, sensitivity analysis and power analysis."""
