"""Lets a command use Django, and words its failures for the operator."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from portal.installation import Problem


@contextmanager
def in_django() -> Iterator[None]:
    import django
    import psycopg
    from django.db import OperationalError, connections

    from common.errors import Refusal

    # One command needs one connection, and should hear at once if there is no database.
    os.environ["SANDGLASS_DATABASE_POOL"] = "0"
    django.setup()
    try:
        yield
    except Refusal as refusal:
        raise Problem(refusal.message) from None
    except (OperationalError, psycopg.OperationalError) as error:
        raise Problem(
            f"The database did not answer: {str(error).strip()}\n"
            "Is Sandglass running? Pass the same --data or DATABASE_URL that `up` has."
        ) from None
    finally:
        connections.close_all()
