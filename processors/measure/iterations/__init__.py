"""Recognising an inference server, cutting its events into iterations, and summing those by the second."""
