"""What holds any machine, whatever its backend: its cgroup, its watchdog and the link to its agent."""
