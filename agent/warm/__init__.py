"""Warm starts: a server imports an agent's libraries once, and forks a process for each run."""
