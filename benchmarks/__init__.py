"""Benchmarks, each of which compares Sandglass with a baseline measured in the same run."""
