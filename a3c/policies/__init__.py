"""From observations to actions: a policy is a normaliser, a network and an action distribution."""
