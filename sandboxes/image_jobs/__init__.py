"""The jobs that pull, import and build images, and the Images pages and routes."""
