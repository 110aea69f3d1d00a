"""Builds an image from a Dockerfile. The portal plans the steps, and sandboxes carry them out."""
