"""The read-only guest image: its recipe, its build and the store that keeps it."""
