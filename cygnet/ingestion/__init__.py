"""Read real logs, clean them, and convert them to experiment data."""
