"""Leaves a host's pool with no free space at all."""

import contextlib
import os


@contextlib.contextmanager
def filled(pool):
    """Yields whether the pool can be filled. Space is allocated but not written, so the real disk loses none."""
    with contextlib.ExitStack() as stack:
        try:
            stack.callback(os.close, folder := os.open(pool.path, os.O_RDONLY))
            is_own = os.fstat(folder).st_dev != pool.path.parent.stat().st_dev
        except FileNotFoundError:
            is_own = False

        if is_own:
            stack.callback(os.close, filler := os.open(".", os.O_TMPFILE | os.O_RDWR, dir_fd=folder))
            size, step = 0, 2**36
            while step >= 4096:
                try:
                    os.posix_fallocate(filler, size, step)
                    size += step
                except OSError:
                    step //= 2
        yield is_own
