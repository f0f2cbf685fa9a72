"""What a run shows and leaves behind: its directory, log, curves and status."""
