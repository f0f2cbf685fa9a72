"""PettingZoo envs in a worker: finding one, stepping it as a joint env, checking it, and evaluating."""
