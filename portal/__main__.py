"""`python -m portal` is `sandglass-server`."""

from portal.main import main

main()
