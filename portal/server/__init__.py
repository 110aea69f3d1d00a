"""The web server: Daphne, and the ASGI application that it runs."""
