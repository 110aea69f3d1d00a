"""The sandboxes' network. Every rule is enforced outside the guests. docs/security.md has a diagram."""
