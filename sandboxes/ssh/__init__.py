"""The SSH gateway. SSH connections terminate here, so no guest runs an sshd or exposes a port."""
