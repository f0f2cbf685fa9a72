"""Builds the user's envs, steps them, keeps their scores, and replaces those that fail."""
