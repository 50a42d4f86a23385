"""All the I/O of a rollout: its stored standing, its sources of evidence, and its routers."""
