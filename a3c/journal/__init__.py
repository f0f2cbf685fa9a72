"""Keeps steps that may not have reached the learner where they outlive the worker that took them."""
