"""`sandglass-server doctor`: checks this machine, and says how to mend each problem."""

import argparse
import sys

from portal.cli import checks
from portal.cli.sudo import run_hypervisor
from portal.installation import Installation, Problem


def main(arguments: list[str]) -> None:
    argparse.ArgumentParser(prog="sandglass-server doctor", description=__doc__).parse_args(arguments)
    installation = Installation.from_environment()

    sound = True
    for check in checks.BEFORE_UP:
        try:
            print(f"ok       {check(installation)}", flush=True)
        except Problem as problem:
            print(f"PROBLEM  {problem}", flush=True)
            sound = False

    if not sound:
        sys.exit(1)
    run_hypervisor(installation, "examine")
