"""The host daemon: its state, its API, its monitor, and how it joins a portal."""
