"""Where one installation keeps things in its data directory."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from hypervisor.storage.directory import HostDirectory

FORMAT = 1
DATABASE_NAME = "sandglass"
STANDBY_NOTICE = (
    "This restored copy is on standby: it calls no joined host, and holds back webhooks and alerts.\n"
    "Once it runs and its original has stopped for good, run: sandglass-server take-over"
)


class Problem(Exception):
    """Something that the operator must mend. The message says how."""


@dataclass(frozen=True)
class Installation:
    path: Path

    @classmethod
    def from_environment(cls) -> "Installation":
        if chosen := os.environ.get("SANDGLASS_DATA"):
            return cls(Path(chosen).resolve())
        if os.geteuid() == 0:
            return cls(Path("/var/lib/sandglass/data"))
        return cls(
            Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "sandglass").resolve()
        )

    @property
    def marker(self) -> Path:
        return self.path / "installation.json"

    @property
    def owner_env(self) -> Path:
        return self.path / "owner.env"

    @property
    def host(self) -> HostDirectory:
        return HostDirectory(self.path / "host")

    @property
    def portal(self) -> Path:
        return self.path / "portal"

    @property
    def files(self) -> Path:
        """A backup needs the folder that `up` uses, even when it is run without the variable."""
        return Path(
            os.environ.get("SANDGLASS_FILES") or self.remembered("files_folder") or self.portal / "files"
        )

    @property
    def secret_key(self) -> str:
        return os.environ.get("SANDGLASS_SECRET_KEY", "").strip() or self.remembered("secret_key")

    @property
    def unfinished_restore(self) -> Path:
        return self.portal / "restoring"

    @property
    def standby_marker(self) -> Path:
        """Exists from a restore until `take-over`. Meanwhile the original may still be running."""
        return self.portal / "standby"

    @property
    def postgres(self) -> Path:
        return self.path / "postgres"

    @property
    def sockets(self) -> Path:
        return self.path / "run"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def redis_socket(self) -> Path:
        return self.sockets / "redis.sock"

    @property
    def private_database_url(self) -> str:
        return f"postgresql://{DATABASE_NAME}@/{DATABASE_NAME}?host={quote(str(self.sockets), safe='')}"

    @property
    def private_redis_url(self) -> str:
        return f"unix://{quote(str(self.redis_socket))}"

    def remembered(self, name: str) -> str:
        """A setting that `up` chose, for the commands that run beside it. Empty if there is none."""
        try:
            return (self.portal / name).read_text().strip()
        except OSError:
            return ""
