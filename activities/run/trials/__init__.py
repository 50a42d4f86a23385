"""Chooses the runs that an evaluation makes next."""
