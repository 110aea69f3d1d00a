"""Code that every server package uses. It imports none of those packages."""
