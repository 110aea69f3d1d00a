"""The host daemon and all that it runs. It has no Django and no database."""
