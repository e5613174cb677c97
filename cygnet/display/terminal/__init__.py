"""Print results as tables in the terminal."""
