#!/usr/bin/env python3
"""The server's command line. Installed, it is `sandglass-server`."""

from portal.cli.main import main

if __name__ == "__main__":
    main()
