"""Wires the parts into one product: settings, routes, the web server and `up`."""
