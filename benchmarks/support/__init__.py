"""What the benchmarks share: an installation, what it is compared with, and the statistics."""
