"""`python -m portal` is `sandglass-server`."""

from portal.cli.main import main

main()
