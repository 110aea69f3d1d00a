"""Presets: options for a new sandbox, saved under a name."""
