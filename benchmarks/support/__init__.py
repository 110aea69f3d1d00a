"""Code that the benchmarks share: a temporary installation, the baselines, and the statistics."""
