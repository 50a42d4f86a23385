"""What the store keeps of rollouts: their state and log, their evidence, and the bans that they bring about."""
