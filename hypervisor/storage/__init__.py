"""What a host stores: its directory, its backups, and the pool that holds disks, drives and snapshots."""
