"""Puts a learner and its workers on Slurm or Ray, and ends them."""
