"""The `sandglass-server` command: `up`, which runs a whole installation on one machine, and the rest."""
