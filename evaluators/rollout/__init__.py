"""The rollout decision: pure functions of a policy, a standing and a stage's evidence."""
