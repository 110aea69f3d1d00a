"""The microVM backend."""
