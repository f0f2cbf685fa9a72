"""Each command's arguments. A command imports what it needs only after they have passed."""
