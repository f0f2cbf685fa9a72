"""The settings of a run: what they are, how they are read, and how they are layered."""
