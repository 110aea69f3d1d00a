"""Prices, credit and usage, on a double-entry ledger. It knows meters, and nothing of VMs."""
