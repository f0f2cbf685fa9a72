"""Learning from steps many times over: where they are kept, how they are drawn, and at what pace."""
