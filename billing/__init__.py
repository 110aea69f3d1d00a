"""Prices, credit and usage, on a double-entry ledger. This package knows about meters, but not about VMs."""
