"""The models of the files that take a version to production."""
