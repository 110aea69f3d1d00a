"""The product's settings, pointed at a PostgreSQL and a Redis that `conftest` starts for this run."""

import os
import tempfile
from pathlib import Path

for name in [
    name for name in os.environ if name.startswith(("SANDGLASS_", "STRIPE_", "DATABASE_URL", "REDIS_URL"))
]:
    if name not in ("SANDGLASS_IMAGES", "SANDGLASS_DEBIAN_MIRROR"):
        del os.environ[name]

# What the processes that tests start are given.
PLAIN_ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}

os.environ["SANDGLASS_DATA"] = str(Path(tempfile.gettempdir(), f"sandglass-tests-{os.getpid()}"))
os.environ["SANDGLASS_SECRET_KEY"] = "only for tests"

from portal.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
STATIC_ROOT = None
STORAGES["staticfiles"] = {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"}  # noqa: F405
# Nothing in this database has to outlive a crash, and other tests keep the disk busy.
DATABASES["default"]["OPTIONS"]["options"] = "-c synchronous_commit=off"  # noqa: F405
