"""Spans and metrics. Both are projections of the record, and neither can change a verdict."""
