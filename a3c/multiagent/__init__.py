"""Several agents: which share a policy, how they act together, and how their steps come apart."""
