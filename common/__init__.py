"""The few things that every folder needs: base models, digests, errors and JSON values."""
