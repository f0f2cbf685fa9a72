"""Processes that step environments."""
