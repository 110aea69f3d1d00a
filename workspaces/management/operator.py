"""Identifies the operator at the command line, for the audit log and the ledger."""

import getpass
import os

from workspaces.auth.actors import Operator


def current_operator() -> Operator:
    return Operator(os.environ.get("SUDO_USER") or getpass.getuser())
