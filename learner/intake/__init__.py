"""How rollouts reach the learner: sockets, the hosts of a run, and batching."""
