"""Dev containers: turns a repository's devcontainer.json into an image, and the scripts that set a sandbox up."""
