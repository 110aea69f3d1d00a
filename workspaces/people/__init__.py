"""Who is in a workspace, and how they get there."""
