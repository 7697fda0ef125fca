"""The raw events around the onset of each finding."""
