"""Reads the files that particular programs write: coding agents and benchmarks."""
