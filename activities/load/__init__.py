"""A load test's stages. The generator runs inside one activity, so Temporal is not in the measured path."""
