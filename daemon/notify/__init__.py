"""Posts findings to a webhook."""
