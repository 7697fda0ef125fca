"""The parts of `compare`: by steps, at equal work, or as one pass."""
