"""Decides what a call did, in the same way for every kind of tool and log. Begin with `decision.py`."""
