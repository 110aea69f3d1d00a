"""A workspace's credit: its balance, its forecast, and the operator's grants and corrections."""
