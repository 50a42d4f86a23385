"""The calls under `same_state_as` on a real source: making them, and finding what they changed."""
