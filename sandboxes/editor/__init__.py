"""A sandbox's Editor tab."""
