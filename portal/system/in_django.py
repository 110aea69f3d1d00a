"""Sets Django up for a command, and turns its errors into messages for the operator."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from portal.installation import Problem


@contextmanager
def in_django() -> Iterator[None]:
    import django
    import psycopg
    from django.db import OperationalError, connections

    from common.errors import ApiError

    # A command needs only one connection, and without a pool it fails at once if the database is down.
    os.environ["SANDGLASS_DATABASE_POOL"] = "0"
    django.setup()
    try:
        yield
    except ApiError as error:
        raise Problem(error.message) from None
    except (OperationalError, psycopg.OperationalError) as error:
        raise Problem(
            f"The database did not answer: {str(error).strip()}\n"
            "Is Sandglass running? Pass the same --data or DATABASE_URL that `up` has."
        ) from None
    finally:
        connections.close_all()
