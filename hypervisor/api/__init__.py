"""The host API: its messages, the daemon's server and the control plane's client."""
