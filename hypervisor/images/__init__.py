"""Users' own images, as a host keeps them: unpacked, and ready to lie under a sandbox's disk."""
