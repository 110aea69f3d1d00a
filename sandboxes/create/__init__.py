"""Creates sandboxes. Creation uses most of the other subjects."""
