"""Measures what the egress proxy costs a gVisor sandbox, compared with one whose traffic goes straight out."""

from collections.abc import Iterator
from functools import partial

from benchmarks.support.comparison import Comparison, interleave
from benchmarks.support.installation import OVERCOMMITTED, running
from sandglass import Sandbox
from tests.support.sites import API, sites_beside_this_machine

MEGABYTES = 200
DIRECT = "The same with no proxy"


def downloads() -> Iterator[Comparison]:
    with (
        sites_beside_this_machine() as (sites, settings),
        running("gvisor", **settings, **OVERCOMMITTED) as live,
    ):
        client = live.client
        client.set_secret("KEY", "sk-5b1d0c7e94f3a2688e17", hosts=[API])
        direct, listed = Sandbox.create(client=client), Sandbox.create(client=client, allow=[API])
        bound = Sandbox.create(client=client, secrets=["KEY"])
        live.wait_until_quiet()

        for name, box in (("by an allow-list", listed), ("with a bound secret", bound)):
            samples = interleave(
                partial(_fetch, box, MEGABYTES), partial(_fetch, direct, MEGABYTES), rounds=11
            )
            yield Comparison(f"A download of {MEGABYTES} MiB {name}", DIRECT, 1.5, *samples)
            samples = interleave(partial(_fetch, box, 0), partial(_fetch, direct, 0), rounds=50)
            yield Comparison(f"A small HTTPS request {name}", DIRECT, None, *samples)
        assert any("sk-5b1d" in request["authorization"] for request in sites.take_requests())


def _fetch(box: Sandbox, megabytes: int) -> float:
    """The time is curl's own, from the name's lookup to the last byte."""
    options = '-ksS -o /dev/null -w "%{size_download} %{time_total}" -H "Authorization: Bearer $KEY"'
    size, seconds = box.exec(f"curl {options} https://{API}/large?megabytes={megabytes}").stdout.split()
    assert int(size) == megabytes * 2**20
    return float(seconds)
