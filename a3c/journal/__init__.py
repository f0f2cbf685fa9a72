"""Keeps the steps of a rollout that is under way where they outlive the worker that took them."""
