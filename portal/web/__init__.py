"""The web server, its middleware, error pages and the routes that belong to no app."""
