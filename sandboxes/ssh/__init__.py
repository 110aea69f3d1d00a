"""The SSH gateway. It ends the connection itself, so no guest runs an sshd or has a port."""
