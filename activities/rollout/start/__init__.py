"""Begins a rollout, for a command or for a release, unless that would be unsafe."""
