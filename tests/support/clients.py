"""An unmodified OpenSSH client with its own key, and a user at a terminal."""

import queue
import subprocess

from sandglass import Sandbox


class Ssh:
    def __init__(self, live, folder):
        self.live, self.key, self.config = live, folder / "key", folder / "config"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.key], check=True)
        options = [
            f"IdentityFile {self.key}",
            "IdentitiesOnly yes",
            "IdentityAgent none",
            "BatchMode yes",
            "StrictHostKeyChecking yes",
        ]
        self.config.write_text("\n".join([*options, live.cli("sandboxes", "ssh-config").stdout.decode()]))

    def argv(self, program, *arguments):
        return [
            program,
            *(["-e", f"ssh -F {self.config}"] if program == "rsync" else ["-F", self.config]),
            *arguments,
        ]

    def run(self, *arguments, input=b""):
        return subprocess.run(
            self.argv(*arguments), input=input, capture_output=True, timeout=120, check=False
        )


class Typist:
    def __init__(self, live, box, client=None, **size):
        self._keys = queue.Queue()
        self.shell = Sandbox.named(box, client=client or live.client).terminal(
            stdin=iter(self._keys.get, None), **size
        )
        self._output, self._seen = iter(self.shell), b""

    def type(self, keys):
        self._keys.put(keys)

    def read_until(self, wanted):
        while wanted not in self._seen:
            self._seen = self._seen[-4096:] + next(self._output).data
        before, _, self._seen = self._seen.partition(wanted)
        return before

    def run(self, line):
        self.type(line + b"; echo DONE$((1 + 1))\r")
        return self.read_until(b"DONE2")

    def close(self):
        self.shell.kill(1)
        list(self._output)
