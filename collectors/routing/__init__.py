"""Mixture-of-experts routing: a reader for each kind of dump, and measures of the experts' loads."""
