"""The simulated GPU fleet: queueing, load, retries and latency."""
