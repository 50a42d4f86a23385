"""Gathers what a finished run is judged by, and stores it as evidence."""
