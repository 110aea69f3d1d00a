"""What every subject needs of hosts: the client that calls them, placement, and sizes."""
