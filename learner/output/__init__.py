"""What leaves the learner: weights for the actors, checkpoints, and signs of life."""
