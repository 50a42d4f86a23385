"""Asks for releases, and reads and steers the routes that they are on."""
