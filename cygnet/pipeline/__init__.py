"""Turn a scenario into experiment data: train and cache the models, then simulate the test."""
