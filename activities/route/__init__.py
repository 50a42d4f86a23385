"""What a route and its releases do: take turns, gate, begin rollouts, watch production and undo."""
