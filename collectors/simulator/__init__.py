"""Simulated jobs with known faults: data-parallel training, a pipeline, and an inference server."""
