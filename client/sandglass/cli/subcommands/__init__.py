"""One module for each word that can follow `sandglass`."""
