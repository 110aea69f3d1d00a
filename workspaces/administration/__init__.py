"""What only an owner does to a workspace: renaming it, requiring a way to sign in, and closing it."""
