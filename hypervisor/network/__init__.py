"""The sandboxes' network. All of it is enforced outside the guests; docs/security.md has the picture."""
