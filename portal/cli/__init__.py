"""The arguments of `sandglass-server`. Other packages do the work."""
