"""The HTTP routes for rollouts, and for the releases that begin them."""
