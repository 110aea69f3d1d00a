"""Tasks: a command that the server runs on a repository, and whose changes it pushes to a new branch."""
