"""How rollouts and weights pass between processes: messages, keys and shared memory."""
