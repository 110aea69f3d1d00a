"""Warning before a sandbox expires, and extending its lifetime."""
