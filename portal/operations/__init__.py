"""The Operations pages, on which an operator runs the installation."""
