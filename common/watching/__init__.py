"""Sees what the user's Python acts on outside its own process. It needs only the standard library."""
