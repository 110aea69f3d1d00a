"""What runs after a start: the creator's git identity and dotfiles, and the sandbox's own on-start command."""
