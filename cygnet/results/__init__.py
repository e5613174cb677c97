"""The objects that public functions return, with their tables, charts and notebook display."""
