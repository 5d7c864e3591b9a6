"""`python -m classtally`."""

import sys

from classtally.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
