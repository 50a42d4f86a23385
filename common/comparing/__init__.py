"""Compares values by what they mean, and not by how they are spelt."""
