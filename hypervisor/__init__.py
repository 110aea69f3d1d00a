"""The host daemon and everything that it runs. This package uses neither Django nor a database."""
