"""The standard streams of a program that runs the user's code."""

import os


def private_input() -> int:
    """Returns a descriptor for what was standard input, which the user's code and its children now find empty."""
    private, empty = os.dup(0), os.open(os.devnull, os.O_RDONLY)
    os.dup2(empty, 0)
    os.close(empty)
    return private
