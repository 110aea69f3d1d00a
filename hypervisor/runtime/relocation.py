"""Makes a program take its loader and its libraries from the runtime, and never from a guest's image.

Nothing in the file moves. patchelf has to make room, and damages large programs that are not position-independent.
"""

import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

from hypervisor.agent.layout import LIBRARIES
from hypervisor.protocol.errors import HostError

LOADER_NAME = "ld"

_PT_DYNAMIC, _PT_INTERP = 2, 3
_DT_STRTAB, _DT_RPATH, _DT_DEBUG = 5, 15, 21
_SEGMENT, _TAG = struct.Struct("<I4xQQ8xQ16x"), struct.Struct("<qQ")


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


def has_loader(path: Path) -> bool:
    with path.open("rb") as file:
        return _PT_INTERP in _segments_of(file)


def relocate(program: Path) -> None:
    """The usual loader's name leaves room for both paths, and the tag that only debuggers use becomes an RPATH.

    An RPATH also applies to a library's own libraries, and comes before LD_LIBRARY_PATH.
    """
    loader, libraries = f"{LIBRARIES}/{LOADER_NAME}\0".encode(), f"{LIBRARIES}\0".encode()
    with program.open("r+b") as file:
        segments = _segments_of(file)
        name, dynamic = segments[_PT_INTERP], segments[_PT_DYNAMIC]
        file.seek(dynamic.offset)
        tags = list(_TAG.iter_unpack(file.read(dynamic.size)))
        kinds = [kind for kind, _ in tags]
        if len(loader + libraries) > name.size or _DT_DEBUG not in kinds:
            raise HostError(f"{program.name} cannot be made to run in other images.")

        file.seek(name.offset)
        file.write((loader + libraries).ljust(name.size, b"\0"))
        file.seek(dynamic.offset + kinds.index(_DT_DEBUG) * _TAG.size)
        # A tag gives a string's distance from the string table, which comes later in the file.
        file.write(_TAG.pack(_DT_RPATH, (name.address + len(loader) - dict(tags)[_DT_STRTAB]) % 2**64))


def _segments_of(file: BinaryIO) -> dict[int, _Segment]:
    if not (header := file.read(64)).startswith(b"\x7fELF"):
        return {}
    offset, count = struct.unpack("<32xQ16xH6x", header)
    file.seek(offset)
    return {fields[0]: _Segment(*fields) for fields in _SEGMENT.iter_unpack(file.read(count * _SEGMENT.size))}
