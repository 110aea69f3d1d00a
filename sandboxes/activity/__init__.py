"""The events of the audit log that are about one sandbox."""
