"""Envs, models and helpers that the tests share."""
