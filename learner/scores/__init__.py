"""The scores of recent episodes, and what follows from them: the next stage, or the end of the run."""
