"""Starts a run, or attaches a machine to one, and sees it through."""
