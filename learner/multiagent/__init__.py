"""Learning for several agents: a rule for each policy, critics that see the state, and self-play's pool."""
