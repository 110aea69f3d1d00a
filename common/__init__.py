"""What every server package uses, and that knows nothing of any of them."""
