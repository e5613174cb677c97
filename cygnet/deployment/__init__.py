"""Export bundles: the files that phones and the gateway run."""
