"""Reads a real database again and again, and fetches only the rows that changed wherever it can tell which."""
