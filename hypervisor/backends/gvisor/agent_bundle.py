"""Compiles the agent with the runtime's Python. Guests see the agent read-only, so they cannot cache bytecode."""

import os
import shutil
import tempfile
from pathlib import Path

from hypervisor.agent.layout import RUNTIME
from hypervisor.backends import agent_code
from hypervisor.backends.gvisor import bundle
from hypervisor.runtime.store import Runtime
from hypervisor.system.programs import run_blocking


def agent_directory(runtime: Runtime) -> Path:
    return runtime.boot / f"agent-{agent_code.digest()}"


def ensure_agent(runtime: Runtime) -> None:
    if agent_directory(runtime).exists():
        return

    temporary = Path(tempfile.mkdtemp(dir=runtime.boot))
    (temporary / "agent").mkdir()
    for name, source in agent_code.sources().items():
        (temporary / "agent" / name).write_bytes(source)

    python = [*bundle.runtime_python(runtime.tree), "-B"]
    environment = {"PYTHONHOME": str(runtime.tree / "usr"), "PYTHONPATH": str(temporary)}
    pack = "import sys; from agent.preload import pack; pack(*sys.argv[1:])"
    for arguments in (
        ["-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", str(temporary)],
        ["-c", pack, str(temporary / "bundle"), str(runtime.tree), RUNTIME],
    ):
        run_blocking(*python, *arguments, env=environment, failure="The agent could not be compiled")
    for path in (temporary, *temporary.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    os.sync()

    try:
        temporary.rename(agent_directory(runtime))
    except OSError:
        # Another start compiled the agent first.
        shutil.rmtree(temporary)
