"""Starts the agent from a single bundle of all its modules, because looking up each module is slow under gVisor."""

import gc
import marshal
import sys
from _frozen_importlib import ModuleSpec

# The standard library imports these modules if it can, and works without them.
_UNUSED = ("ssl", "bz2", "lzma", "_hashlib")


class Bundle:
    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            self._modules: dict[str, tuple[list[str] | None, bytes]] = marshal.loads(file.read())

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        spec = ModuleSpec(name, self)  # type: ignore[arg-type]
        spec.submodule_search_locations = self._modules[name][0]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Returns None, which makes Python create a default module."""

    def exec_module(self, module: object) -> None:
        exec(marshal.loads(self._modules.pop(vars(module)["__name__"])[1]), vars(module))


def start(path: str) -> None:
    gc.disable()
    sys.modules.update(dict.fromkeys(_UNUSED))  # type: ignore[arg-type]
    sys.meta_path.insert(0, Bundle(path))
    from .main import main

    del sys.meta_path[0]
    gc.freeze()
    gc.enable()
    main()


def pack(path: str, tree: str, tree_in_guest: str) -> None:
    """Writes the bundle. The image's own Python runs this on the host, where the image's files are at `tree`."""
    sys.modules.update(dict.fromkeys(_UNUSED))  # type: ignore[arg-type]
    from . import main  # noqa: F401

    modules = {}
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__spec__", None)
        if spec and spec.name == name and str(spec.origin).endswith(".py"):
            code = compile(spec.loader.get_source(name), name, "exec", dont_inherit=True, optimize=2)
            folders = spec.submodule_search_locations
            modules[name] = (
                folders and [f.replace(tree, tree_in_guest) for f in folders],
                marshal.dumps(code),
            )
    with open(path, "wb") as file:
        marshal.dump(modules, file)
