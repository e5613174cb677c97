"""From the data of an experiment, simulated or real, to a report of numbers and codes."""
