"""The space that saves of memory are promised."""

from hypervisor.storage.directory import HostDirectory
from hypervisor.storage.pool import Pool
from hypervisor.storage.store import Store


def test_two_saves_are_never_promised_the_same_space(tmp_path, monkeypatch):
    monkeypatch.setattr(Pool, "free_bytes", lambda pool: 7 * 2**30)
    store = Store(HostDirectory(tmp_path), backend="gvisor", reserve_gib=2, copy=None)

    with store.reserving(4 * 2**30) as first, store.reserving(4 * 2**30) as second:
        assert (first, second) == (True, False)
    with store.reserving(4 * 2**30) as later:
        assert later
