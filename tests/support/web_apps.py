"""A real Vite app and a real Django app, each as its framework's defaults have it."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from importlib import import_module
from pathlib import Path

from hypervisor.runtime.build import ensure_runtime
from hypervisor.runtime.recipe import Recipe
from hypervisor.runtime.store import RuntimeStore

_SOURCE, _VITE = Path(__file__).with_name("vite"), Path(sys.prefix, "vite")

VITE_FILES = {
    "index.html": '<!doctype html><title>Vite</title><h1></h1><input><script type="module" src="/main.js"></script>',
    "main.js": 'document.querySelector("h1").textContent = "First"; import.meta.hot.accept();',
}
_DJANGO = """
export PYTHONPATH=/workspace/libraries
python3 -m django startproject shop .
echo 'PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]' >> shop/settings.py
python3 manage.py shell -c '
from django.core.management import call_command
from django.contrib.auth.models import User
call_command("migrate")
User.objects.create_superuser("ada", password="lovelace")
call_command("runserver", "--noreload")'
"""


def start_vite(sandbox):
    """It listens on `localhost`, at port 5173."""
    sandbox.upload_archive("site", _archive([_installed_vite()]))
    sandbox.upload_many({f"site/{name}": text for name, text in VITE_FILES.items()})
    return sandbox.exec("node node_modules/vite/bin/vite.js", cwd="site", background=True)


def start_django(sandbox):
    """It listens on 127.0.0.1, at port 8000. Its admin site knows `ada`, with the password `lovelace`."""
    packages = [Path(import_module(name).__file__).parent for name in ("django", "asgiref", "sqlparse")]
    sandbox.upload_archive("libraries", _archive(packages))
    return sandbox.exec(_DJANGO, background=True)


def _archive(folders):
    def wanted(member):
        parts = member.name.split("/")
        is_translation = "locale" in parts[:-1] and parts[parts.index("locale") + 1] not in (
            "en",
            "__init__.py",
        )
        return (
            None if is_translation or {"__pycache__", "gis"} & set(parts) or "musl" in member.name else member
        )

    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for folder in folders:
            archive.add(folder, folder.name, filter=wanted)
    return packed.getvalue()


def _installed_vite():
    """Uses the default image's Node, since Debian's is too old for Vite."""
    lock, finished = (_SOURCE / "package-lock.json").read_text(), _VITE / "finished"
    if not (finished.exists() and finished.read_text() == lock):
        shutil.copytree(_SOURCE, _VITE, dirs_exist_ok=True)
        node = ensure_runtime(RuntimeStore(), Recipe()).tree / "opt/node/bin"
        path = {"PATH": f"{node}:{os.environ['PATH']}"}
        subprocess.run(
            ["npm", "ci", "--ignore-scripts", "--no-audit"], cwd=_VITE, env=os.environ | path, check=True
        )
        finished.write_text(lock)
    return _VITE / "node_modules"
