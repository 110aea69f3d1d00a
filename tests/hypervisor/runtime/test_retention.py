"""An image is deleted a week after the last host on its machine stops needing it."""

import os

from hypervisor.runtime.store import RuntimeStore


def test_only_an_image_that_nobody_has_needed_for_a_week_is_removed(tmp_path):
    store = RuntimeStore(tmp_path)
    for name in ("1-unused", "2-held-by-a-stopped-host", "3-just-let-go", "4-current"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "image.json").touch()
        os.utime(tmp_path / name / "image.json", (0, 0))
    store.hold(tmp_path / "stopped", {"2-held-by-a-stopped-host"}, only=False)
    store.hold(tmp_path / "running", {"3-just-let-go", "4-current"}, only=False)

    store.hold(tmp_path / "running", {"4-current"}, only=True)
    store.prune()

    assert sorted(path.parent.name[0] for path in tmp_path.glob("*/image.json")) == ["2", "3", "4"]
