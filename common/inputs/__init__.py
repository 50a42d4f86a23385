"""Reads what users write: files, the models that they declare, and their own Python."""
