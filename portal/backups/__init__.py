"""Takes and restores backups."""
