"""Price lists, and scheduled changes to them."""
