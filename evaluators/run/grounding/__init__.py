"""Checks that need no rule, and that hold what an agent did and said against what it could have known."""
