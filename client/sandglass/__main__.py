"""`python -m sandglass` is the CLI."""

from sandglass.cli import main

main()
