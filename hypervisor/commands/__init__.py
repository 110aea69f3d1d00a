"""The host's side of commands: their logs, their readers and their outcomes."""
