"""Whether a status is good or bad news, by which the terminal and the console colour it."""

from typing import Literal

Tone = Literal["good", "bad", "doubt", "active", "plain"]
