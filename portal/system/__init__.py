"""What Sandglass needs from the operating system: programs, a user, sudo and a data directory."""
