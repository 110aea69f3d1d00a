"""The ledger, and the credit that each workspace has on it."""
