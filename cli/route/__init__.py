"""The `release` and `route` commands, and what they print."""
