"""Turns use into charges: a run's seconds through its hold, and storage and traffic through tallies."""
