"""Starts the daemon. Whoever runs this reads its output to the end: silence means that it is listening."""

import os
import sys

if __name__ == "__main__":
    if os.fork():  # The starter reaps this parent at once, so a daemon that dies leaves it no zombie.
        os._exit(0)
    from pillion.service.daemon import main

    sys.exit(main())
