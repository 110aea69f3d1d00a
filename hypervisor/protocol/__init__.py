"""What the portal and its hosts share: messages, errors and the log format."""
