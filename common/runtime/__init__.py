"""Waiting, timeouts and standard streams."""
