"""Runs: one start of a sandbox each, with its lease, watchdog and link to the agent."""
