"""A real `docker-registry` on loopback, which wants a password."""

import contextlib
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx

from benchmarks.support.baselines import free_port
from tests.support.images import INDEX, MANIFEST, digest_of
from tests.support.waiting import eventually

USERNAME, PASSWORD = "puller", "only for: tests"


class Registry:
    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="sandglass-registry-"))
        self.host = f"127.0.0.1:{free_port()}"
        users = self._folder / "users"
        subprocess.run(["htpasswd", "-cbBC4", users, USERNAME, PASSWORD], check=True, capture_output=True)
        settings = {
            "version": "0.1",
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": str(self._folder)}},
            "auth": {"htpasswd": {"realm": "tests", "path": str(users)}},
            "http": {"addr": self.host},
        }
        (path := self._folder / "settings.yml").write_text(json.dumps(settings))
        self._process = subprocess.Popen(["docker-registry", "serve", path], stderr=subprocess.DEVNULL)
        self.api = httpx.Client(
            base_url=f"http://{self.host}/v2", auth=(USERNAME, PASSWORD), timeout=120, trust_env=False
        )
        eventually(self._is_up)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def add_to(self, client):
        client.add_registry(self.host, username=USERNAME, password=PASSWORD)

    def push(self, name, image):
        """`name` is like `team/app:1`. Returns the full reference."""
        repository, _, tag = name.partition(":")
        self._put_image(repository, tag or "latest", image)
        return f"{self.host}/{name}"

    def push_index(self, name, *images):
        repository, _, tag = name.partition(":")
        entries = [
            self._put_image(repository, digest_of(image.manifest), image)
            | {"platform": {"os": "linux", "architecture": image.config["architecture"]}}
            for image in images
        ]
        index = {"schemaVersion": 2, "mediaType": INDEX, "manifests": entries}
        self._put_manifest(repository, tag or "latest", json.dumps(index).encode(), INDEX)
        return f"{self.host}/{name}"

    def blob_file(self, digest):
        return self._folder / "docker/registry/v2/blobs/sha256" / digest[7:9] / digest[7:] / "data"

    def _put_image(self, repository, tag, image):
        manifest = image.manifest
        for digest, blob in image.blobs.items():
            if not self.api.head(f"/{repository}/blobs/{digest}").is_success:
                place = self.api.post(f"/{repository}/blobs/uploads/").raise_for_status().headers["Location"]
                self.api.put(f"{place}&digest={digest}", content=blob).raise_for_status()
        return self._put_manifest(repository, tag, manifest, MANIFEST)

    def _put_manifest(self, repository, tag, document, kind):
        path = f"/{repository}/manifests/{tag}"
        self.api.put(path, content=document, headers={"Content-Type": kind}).raise_for_status()
        return {"mediaType": kind, "digest": digest_of(document), "size": len(document)}

    def _is_up(self):
        with contextlib.suppress(httpx.TransportError):
            return self.api.get("/").is_success
        return False
