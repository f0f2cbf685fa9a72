"""The process that owns the model: it takes rollouts, applies a rule, and publishes and saves weights."""
