"""Creates sandboxes, which draws on most of the other subjects."""
