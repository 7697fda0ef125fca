"""Why the same work takes different times. The entry point is `front.variability`."""
