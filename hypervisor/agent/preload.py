"""Starts the agent from a single bundle of all its modules, because looking up each module is slow under gVisor.

The bundle holds each module's code, and then an index of them, and then the index's length.
"""

import _thread
import gc
import marshal
import os
import sys
from _frozen_importlib import ModuleSpec

# The standard library imports these modules if it can, and works without them.
_UNUSED = ("ssl", "bz2", "lzma", "_hashlib")
# Most sandboxes never need these, so each runs only when it is first used. Its code still comes from the bundle,
# which stays open, so nothing that a user does to the sandbox's files can change it.
_SELDOM_USED = (
    "ast",
    "dis",
    "glob",
    "hashlib",
    "linecache",
    "locale",
    "shutil",
    "tarfile",
    "tokenize",
    "traceback",
)
_LENGTH_BYTES = 8


class Bundle:
    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_RDONLY)
        end = os.fstat(self._file).st_size - _LENGTH_BYTES
        length = int.from_bytes(os.pread(self._file, _LENGTH_BYTES, end))
        # For each module: its folders if it is a package, and the length and offset of its code.
        self._index: dict[str, tuple[list[str] | None, int, int]] = self._load(length, end - length)  # type: ignore[assignment]
        self._lock = _thread.RLock()

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._index:
            return None
        spec = ModuleSpec(name, self)  # type: ignore[arg-type]
        spec.submodule_search_locations = self._index[name][0]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Returns None, which makes Python create a default module."""

    def exec_module(self, module: object) -> None:
        if (contents := vars(module))["__name__"] in _SELDOM_USED:
            contents["__getattr__"] = lambda name: self._first_use(module, name)
        else:
            self._run(contents)

    def _first_use(self, module: object, name: str) -> object:
        # The import system asks every module whether it is a package.
        if name == "__path__":
            raise AttributeError(name)
        with self._lock:
            if "__getattr__" in (contents := vars(module)):
                # Other threads must not see the module's names until all of them are there.
                self._run(loaded := {key: value for key, value in contents.items() if key != "__getattr__"})
                contents.update(loaded)
                del contents["__getattr__"]
        return getattr(module, name)

    def _run(self, contents: dict[str, object]) -> None:
        exec(self._load(*self._index[str(contents["__name__"])][1:]), contents)  # type: ignore[arg-type]

    def _load(self, length: int, offset: int) -> object:
        return marshal.loads(os.pread(self._file, length, offset))


def start(path: str) -> None:
    gc.disable()
    sys.modules.update(dict.fromkeys(_UNUSED))  # type: ignore[arg-type]
    sys.meta_path.insert(0, Bundle(path))
    from .main import main

    gc.freeze()
    gc.enable()
    main()


def pack(path: str, tree: str, tree_in_guest: str) -> None:
    """Writes the bundle. The runtime's Python runs this on the host, where its files are at `tree`."""
    sys.modules.update(dict.fromkeys(_UNUSED))  # type: ignore[arg-type]
    import __future__

    from . import main  # noqa: F401

    index = {}
    with open(path, "wb") as file:
        for name, module in list(sys.modules.items()):
            spec = getattr(module, "__spec__", None)
            if spec and spec.name == name and str(spec.origin).endswith(".py"):
                # An annotation such as `tarfile.TarInfo` must not count as a use of its module.
                flags = __future__.annotations.compiler_flag if name.startswith(__package__) else 0
                code = compile(
                    spec.loader.get_source(name), name, "exec", flags, dont_inherit=True, optimize=2
                )
                folders = spec.submodule_search_locations
                offset, length = file.tell(), file.write(marshal.dumps(code))
                index[name] = (folders and [f.replace(tree, tree_in_guest) for f in folders], length, offset)
        file.write(file.write(marshal.dumps(index)).to_bytes(_LENGTH_BYTES))
