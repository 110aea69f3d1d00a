"""Disks, drives and snapshots: sparse files in a pool where copies share their blocks."""
