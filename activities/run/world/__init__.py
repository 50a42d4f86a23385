"""What a run acts on: the back ends of its tools, and its state."""
