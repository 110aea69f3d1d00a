"""Turns usage into charges: a run's seconds, and storage and drive traffic."""
