"""Answers how an agent does on these very scenarios, which more trials can settle.

The rest of `release` answers how it does on requests like them, which takes more scenarios.
"""
