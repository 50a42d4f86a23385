"""What is under test: the ports, the reference loop and its supervisor, memory and model clients."""
