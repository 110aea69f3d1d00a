"""The socket that carries commands, terminals, ports, files and watches, and what they share in the API."""
