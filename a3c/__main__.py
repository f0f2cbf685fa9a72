"""`python -m a3c` is the `a3c` command."""

import sys

from a3c.launch.cli import main

if __name__ == "__main__":
    sys.exit(main())
