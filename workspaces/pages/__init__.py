"""The frame that all pages share, and the pages about people."""
