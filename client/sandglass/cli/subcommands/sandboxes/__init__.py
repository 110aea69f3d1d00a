"""`sandglass sandboxes`, whose subcommands are grouped by subject."""
