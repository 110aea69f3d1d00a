"""A sandbox's states: whether it may start, each change in the database, and making its host match."""
