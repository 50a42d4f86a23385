"""The Python API and the connection to Temporal."""
