"""All text, HTML and charts. Lower layers give only numbers and codes."""
