"""A sandbox's own part of the audit log."""
