"""Commands, process supervision and the run directory."""
