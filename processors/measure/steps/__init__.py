"""Cutting a source's events into steps, and measuring each."""
