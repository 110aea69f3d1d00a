"""Reads what has been charged: totals, statements, exports and how long credit lasts."""
