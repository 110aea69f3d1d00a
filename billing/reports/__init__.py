"""Shows what has been charged: the overview, usage, statements and exports."""
