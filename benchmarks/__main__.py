"""Runs the benchmarks: `sudo .venv/bin/python -m benchmarks [NAME...] [--json FILE]`."""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks import (
    billing_page,
    breakdown,
    churn,
    commands,
    compute,
    egress,
    endurance,
    images,
    keystrokes,
    layers,
    memory,
    pauses,
    previews,
    scale,
    starts,
    storage,
    transfers,
)

BENCHMARKS = {
    "gvisor-start": starts.gvisor,
    "microvm-start": starts.microvm,
    "resume": pauses.resume,
    "fork": pauses.forks,
    "memory-snapshot": pauses.memory_snapshot,
    "image-start": images.starts,
    "rebuild": images.rebuild,
    "breakdown": breakdown.create,
    "layers": layers.streams,
    "burst": starts.burst,
    "exec": commands.execute,
    "hung-guest": commands.beside_a_hung_guest,
    "bulk": transfers.bulk,
    "small-file": transfers.small_file,
    "forward": transfers.forward,
    "preview": previews.small_request,
    "slow-readers": previews.slow_readers,
    "egress": egress.downloads,
    "keystrokes": keystrokes.echo,
    "memory": memory.idle,
    "list": scale.long_list,
    "overview": scale.overview,
    "python": compute.python,
    "small-files": compute.small_files,
    "billing": billing_page.billing,
    "drive-snapshot": storage.drive_snapshots,
    "warm-start": storage.warm_start,
    "many-hosts": scale.many_hosts,
    "idle": endurance.idle,
    "churn": churn.commands_and_connections,
    "soak": endurance.soak,
}


def _run(name: str) -> list[dict[str, object]]:
    documents = []
    for comparison in BENCHMARKS[name]():
        print(comparison, flush=True)
        documents.append({"name": name, **comparison.as_json()})
    return documents


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)} (default: all)"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {unknown.pop()!r}; there are {', '.join(BENCHMARKS)}")

    documents = []
    for name in options.names or BENCHMARKS:
        # Each benchmark runs in its own process, because some set Django up for their own installation.
        with ProcessPoolExecutor(1, get_context("fork")) as process:
            documents += process.submit(_run, name).result()
    if options.json:
        options.json.write_text(json.dumps(documents, indent=2))


if __name__ == "__main__":
    main()
