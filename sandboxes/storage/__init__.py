"""What disks, drives and snapshots have in common: quotas, lookup and erasure."""
