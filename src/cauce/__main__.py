"""`python -m cauce`."""

import sys

if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]  # The current folder, in which an agent may write.

    from cauce.cli.main import main

    main()
