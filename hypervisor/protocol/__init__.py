"""The messages and errors that the portal and a host exchange."""
