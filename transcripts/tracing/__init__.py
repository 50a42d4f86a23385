"""Reads the spans of tracing libraries, and turns a trace into a transcript."""
