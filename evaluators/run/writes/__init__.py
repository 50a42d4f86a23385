"""Judges a run's writes from their fates: doubled, undone, unfinished, or left in doubt."""
