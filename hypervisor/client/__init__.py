"""The portal's client for a host daemon."""
