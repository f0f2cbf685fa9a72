"""Many runs at once: `a3c sweep` makes them, and `a3c compare` weighs them against each other."""
