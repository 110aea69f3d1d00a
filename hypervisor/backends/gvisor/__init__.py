"""The gVisor backend: a user-space kernel, for hosts without hardware virtualisation."""
