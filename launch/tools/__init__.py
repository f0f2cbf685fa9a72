"""What can be done with an env or a saved policy: check, evaluate, export and plot."""
