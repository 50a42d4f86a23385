"""The command line, a thin face over the API."""
