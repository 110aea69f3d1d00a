"""Container registries: references, stored credentials, and the client that pulls from them."""
