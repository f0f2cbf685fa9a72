"""The mathematics of learning, with no I/O: return estimators, losses and optimisers."""
