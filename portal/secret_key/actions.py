"""`sandglass-server rotate-key`: replaces the secret key, while every portal is stopped."""

import argparse
import getpass
import os
import secrets
from datetime import UTC, datetime

from hypervisor.system.records import flush, replace_file
from portal import environment
from portal.installation import Installation, Problem
from portal.services.stores import start_stores
from portal.services.supervisor import Supervisor, interrupt_on_stop_signals
from portal.system import checks, data_directory
from portal.system.in_django import in_django
from portal.system.programs import search_path
from portal.system.service_user import service_user, switch_to_user

MIN_KEY_CHARACTERS = 32
_NEXT = "next_secret_key"


def main(options: argparse.Namespace) -> None:
    installation = Installation.from_environment()
    os.environ["PATH"] = search_path()
    interrupt_on_stop_signals()
    checks.check_data_directory(installation)
    if not (installation.remembered("secret_key") or installation.remembered("public_url")):
        raise Problem(f"{installation.path} holds no portal that you can read. Check --data.")
    if not (os.environ.get("DATABASE_URL") or (installation.postgres / "data").exists()):
        raise Problem(f"{installation.path} has no database of its own. Set the DATABASE_URL that `up` has.")
    new_key = _choose_new_key(installation)

    with data_directory.lock(installation, advice="Stop it before you rotate its key."):
        # The audit log should name whoever ran this command, not the service user that it switches to.
        os.environ["LOGNAME"] = getpass.getuser()
        switch_to_user(service_user(), needing=installation.path)
        supervisor = Supervisor(installation.logs)
        try:
            start_stores(installation, supervisor)
            with in_django():
                rotate(installation, new_key, leaked=options.leaked, lost=options.lost)
        finally:
            supervisor.stop()

    if environment.text("SANDGLASS_SECRET_KEY"):
        print("The key is replaced. Set SANDGLASS_SECRET_KEY to the new one on every portal, and start them.")
    else:
        print(
            f"The key is replaced. The new one is in {installation.portal / 'secret_key'}. Start Sandglass."
        )


def _choose_new_key(installation: Installation) -> str:
    given = environment.text("SANDGLASS_NEW_SECRET_KEY")
    if given and len(given) < MIN_KEY_CHARACTERS:
        raise Problem(f"SANDGLASS_NEW_SECRET_KEY needs at least {MIN_KEY_CHARACTERS} characters.")
    if not given and environment.text("SANDGLASS_SECRET_KEY"):
        raise Problem(
            "The key comes from SANDGLASS_SECRET_KEY, so give the new key in SANDGLASS_NEW_SECRET_KEY. "
            "To generate a key: openssl rand -base64 48"
        )
    if given and given == installation.secret_key:
        raise Problem("SANDGLASS_NEW_SECRET_KEY is the same as the current key.")
    return given or secrets.token_urlsafe(48)


def rotate(installation: Installation, new_key: str, *, leaked: bool = False, lost: bool = False) -> None:
    """Replaces the key. A rotation can be interrupted at any point, and run again."""
    from portal.database.migrating import migrate, migration_lock
    from portal.secret_key import rotation
    from portal.secret_key.checking import key_matches_database, refuse_wrong_key
    from workspaces.management.operator import current_operator

    old_key, operator = installation.secret_key, current_operator()
    with migration_lock():
        is_lost = not key_matches_database(old_key)
        # An interrupted rotation may already have committed the new key to the database.
        if is_lost and (
            key_matches_database(installation.remembered(_NEXT)) or key_matches_database(new_key)
        ):
            _adopt_next_key(installation)
            return
        if not lost:
            refuse_wrong_key(old_key)
        migrate()
        if os.environ.get("DATABASE_URL"):
            rotation.refuse_while_a_portal_runs()

        # Save the new key before the database depends on it. A key from the environment is never saved.
        if old_key == installation.remembered("secret_key"):
            replace_file(installation.portal / _NEXT, new_key.encode())
        if is_lost:
            rotation.replace_lost_key(operator=operator, new_key=new_key)
        else:
            rotation.rotate_key(operator=operator, old_key=old_key, new_key=new_key, leaked=leaked)
        _adopt_next_key(installation)


def _adopt_next_key(installation: Installation) -> None:
    """Makes the pending key current. Keeps the old key, for older database copies such as a provider's snapshot."""
    if not (pending := installation.portal / _NEXT).exists():
        return
    if old_key := installation.remembered("secret_key"):
        name = f"secret_key.until-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        replace_file(installation.portal / name, old_key.encode())
    pending.replace(installation.portal / "secret_key")
    flush(installation.portal)
