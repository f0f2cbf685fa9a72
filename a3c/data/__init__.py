"""What envs and policies exchange: spaces, observations, actions and rollouts."""
