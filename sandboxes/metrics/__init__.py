"""A sandbox's use of CPU, memory, disk and network."""
