"""Tunes glibc's allocator for a process that relays large chunks."""

import ctypes

# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def reuse_freed_memory() -> None:
    """By default each large chunk gets fresh pages, and faulting them in costs more than copying the chunk."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_MMAP_THRESHOLD, 8 * 2**20)
    mallopt(_TRIM_THRESHOLD, 16 * 2**20)
    # With an arena for each thread, a thread could not reuse memory that another has freed.
    mallopt(_ARENA_MAX, 1)


def return_freed_memory() -> None:
    """Freed chunks otherwise stay resident, also where they are too small for whatever comes next."""
    ctypes.CDLL(None).malloc_trim(0)
