"""Drafts of recorded worlds and scenarios, from logs and from stored runs."""
