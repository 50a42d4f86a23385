"""Rewrites logs of other shapes as the messages that the readers of the providers' formats know."""
