"""Clean a log's rows: events, duplicates, running totals and invalid user ids."""
