"""Derives a sweep's cases from a clean run, with the outcome that they must reach."""
