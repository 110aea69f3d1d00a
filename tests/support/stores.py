"""Runs the private PostgreSQL and Redis of `SANDGLASS_DATA` until standard input closes."""

import sys

from portal.installation import Installation
from portal.services.stores import start_stores
from portal.services.supervisor import Supervisor
from portal.system.data_directory import create_folders
from portal.system.service_user import service_user, switch_to_user

if __name__ == "__main__":
    installation, user = Installation.from_environment(), service_user()
    create_folders(installation, user)
    switch_to_user(user, needing=installation.path)

    supervisor = Supervisor(installation.logs)
    try:
        start_stores(installation, supervisor)
        print("ready", flush=True)
        sys.stdin.read()
    finally:
        supervisor.stop()
