"""A rollout's sources of evidence: outcomes, traces, probes and guards."""
