"""The host's end of the streams that portals open: each is served from a log, or relayed to a guest."""
