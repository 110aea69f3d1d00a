"""Runs the benchmarks: `sudo .venv/bin/python -m benchmarks [NAME...] [--json FILE]`."""

import argparse
import json
from pathlib import Path

from benchmarks import compute, scale, starts, storage, usage

BENCHMARKS = {
    "python": compute.python,
    "microvm-start": starts.microvm,
    "billing": usage.billing,
    "drive-snapshot": storage.drive_snapshots,
    "warm-start": storage.warm_start,
    "many-hosts": scale.many_hosts,
}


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
        for comparison in BENCHMARKS[name]():
            print(comparison, flush=True)
            documents.append(comparison.as_document())
    if options.json:
        options.json.write_text(json.dumps(documents, indent=2))


if __name__ == "__main__":
    main()
