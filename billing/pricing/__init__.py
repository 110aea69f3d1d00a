"""Price lists, and what a run costs under one."""
