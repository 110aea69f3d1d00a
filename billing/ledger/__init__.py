"""The double-entry ledger, and the grants of credit on it."""
