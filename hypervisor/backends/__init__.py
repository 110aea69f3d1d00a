"""The backends that isolate a sandbox: QEMU microVMs and gVisor."""
