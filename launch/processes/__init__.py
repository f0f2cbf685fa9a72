"""Starts child processes, notices when they hang or die, and replaces them."""
