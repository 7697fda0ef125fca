"""Windowed kernel statistics."""
