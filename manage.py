#!/usr/bin/env python3
import sys

if __name__ == "__main__":
    if sys.version_info < (3, 15):  # noqa: UP036
        sys.exit("Superchat needs Python 3.15 or newer, and this is " + sys.version.split()[0] + ".")

    from superchat.cli import main

    main()
