"""The host's runtime, which has the kernel, QEMU, runsc and the default image: its recipe, build and store."""
