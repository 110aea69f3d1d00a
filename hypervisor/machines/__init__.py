"""What every machine has, whatever its backend: a cgroup, a watchdog and the link to its agent."""
