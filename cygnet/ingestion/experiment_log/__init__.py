"""Convert the cleaned log of a real experiment to `ExperimentData`."""
