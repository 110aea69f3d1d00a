"""A sandbox's files, for asyncio."""

import base64
import contextlib
import json
import posixpath
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence
from typing import Any

from sandglass.aio.watch import AsyncWatch
from sandglass.errors import Conflict, NotFound
from sandglass.schemas import FileInfo, SandboxFields
from sandglass.transport.connection import Connection, new_key, path_segment
from sandglass.transport.inputs import Input, chunks_of
from sandglass.transport.stream import Output, Stream
from sandglass.values import PathName, to_json, to_request_body

ENTRIES_PER_PAGE = 2000
FILES_PER_REQUEST = 1000
# In Base64 and with their paths, the files of one request stay within the API's limit on text.
CHARACTERS_PER_REQUEST = 700_000


class AsyncFiles(SandboxFields):
    """The methods of a sandbox that work with its files. `~` is the home of `user`, or of root."""

    def __init__(self, connection: Connection, raw: dict[str, Any]) -> None:
        super().__init__(raw)
        self._connection = connection

    async def describe(self, path: PathName = ".", *, after: str = "", user: str | None = None) -> FileInfo:
        """Describes a file or a folder. A folder comes with one page of entries, whose names sort after `after`."""
        return FileInfo(await self._call("GET", "files", path=path, after=after, user=user))

    async def stat(self, path: PathName, *, follow: bool = True, user: str | None = None) -> FileInfo:
        """Describes a path without listing it. With `follow=False`, a symbolic link is described itself."""
        return FileInfo(await self._call("GET", "files/stat", path=path, follow=follow, user=user))

    async def exists(self, path: PathName, *, user: str | None = None) -> bool:
        return bool((await self._call("GET", "files/exists", path=path, user=user))["exists"])

    async def list_files(
        self,
        path: PathName = ".",
        *,
        recursive: bool = False,
        depth: int | None = None,
        user: str | None = None,
    ) -> Sequence[FileInfo]:
        """Lists a whole folder, in order of name. `depth` lists that many levels, and links are never followed."""
        query = {
            "path": path,
            "recursive": recursive,
            "depth": depth,
            "user": user,
            "limit": ENTRIES_PER_PAGE,
        }
        found, after = [], ""
        while True:
            page = await self._call("GET", "files", after=after, **query)
            if page["kind"] != "folder":
                return [FileInfo(page)]
            found += [
                FileInfo(e | {"path": posixpath.join(page["path"], e["name"])}) for e in page["entries"]
            ]
            if not (page["has_more"] and page["entries"]):
                return found
            after = page["entries"][-1]["name"]

    async def mkdir(self, path: PathName, *, mode: int | None = None, user: str | None = None) -> bool:
        """Makes a folder and its missing parents. Returns False if the folder was there already."""
        return bool((await self._call("POST", "files/mkdir", path=path, mode=mode, user=user))["is_new"])

    async def move(self, path: PathName, target: PathName) -> None:
        await self._call("POST", "files/move", path=path, target=target)

    async def remove(self, path: PathName) -> None:
        await self._call("DELETE", "files", path=path)

    async def watch(
        self, path: PathName = ".", *, recursive: bool = False, user: str | None = None
    ) -> AsyncWatch:
        """Returns once the watch is in place, so it reports every change from then on. Close it when you are done."""
        return await AsyncWatch.begin(self._stream("watch", path=path, recursive=recursive, user=user))

    async def upload(
        self,
        path: PathName,
        content: Input,
        *,
        mode: int = 0,
        default_mode: int | None = None,
        user: str | None = None,
        resume_key: str | None = None,
    ) -> None:
        """Writes a file, which changes only once all of the content has arrived. Missing folders are created.

        An existing file keeps its owner, and its mode unless `mode` is given. A new file has `default_mode`, or
        0o644, and belongs to `user`, or to its folder's owner.

        If an upload with a `resume_key` is interrupted, the same call within ten minutes sends only the rest.
        """
        await self._upload(content, resume_key, path=path, mode=mode, default_mode=default_mode, user=user)

    async def upload_archive(
        self, path: PathName, archive: Input, *, user: str | None = None, resume_key: str | None = None
    ) -> None:
        """Unpacks an uncompressed tar archive into a folder once all of it has arrived, by the rules of `upload`."""
        await self._upload(archive, resume_key, path=path, unpack=True, user=user)

    async def upload_many(self, files: Mapping[Any, Input], *, user: str | None = None) -> None:
        """Writes many small files in few requests. `files` maps each path to its content."""
        batch: list[dict[str, str]] = []
        characters = 0
        for path, content in files.items():
            data = b"".join([chunk async for chunk in chunks_of(content)])
            file = {"path": to_json(path), "content": base64.b64encode(data).decode(), "encoding": "base64"}
            size = len(json.dumps(file))
            if batch and (characters + size > CHARACTERS_PER_REQUEST or len(batch) == FILES_PER_REQUEST):
                await self._call("POST", "files/write", {"files": batch}, user=user)
                batch, characters = [], 0

            if size > CHARACTERS_PER_REQUEST:
                await self.upload(path, data, user=user)
            else:
                batch.append(file)
                characters += size
        if batch:
            await self._call("POST", "files/write", {"files": batch}, user=user)

    async def download(
        self, path: PathName, *, start: int = 0, length: int | None = None, user: str | None = None
    ) -> bytes:
        """Returns a file, or a folder as a tar archive. Downloading works on a stopped sandbox too.

        `start` and `length` choose a part of a file. A negative `start` counts from the file's end.
        """
        return b"".join(
            [chunk async for chunk in self.download_chunks(path, start=start, length=length, user=user)]
        )

    async def download_chunks(
        self,
        path: PathName,
        *,
        start: int = 0,
        length: int | None = None,
        user: str | None = None,
        on_found: Callable[[FileInfo], object] | None = None,
    ) -> AsyncGenerator[bytes, None]:
        """Before the first chunk, `on_found` gets the path, kind, size, mode and time of what is downloaded."""

        def on_notice(notice: dict[str, Any]) -> None:
            if on_found and notice["type"] == "attached":
                on_found(
                    FileInfo(notice["file"] | {"kind": "folder" if notice["file"]["is_folder"] else "file"})
                )

        stream = self._stream("download", path=path, start=start, length=length, user=user)
        stream.on_notice = on_notice
        async with contextlib.aclosing(stream.events()) as events:
            async for event in events:
                if not isinstance(event, Output):
                    raise Conflict("A part of the download was lost. Begin it again.")
                yield event.data

    async def download_many(self, paths: Iterable[PathName], *, user: str | None = None) -> dict[str, bytes]:
        """Reads many small files in few requests, and maps each path, as it was given, to its content."""
        names = [to_json(path) for path in paths]
        contents: dict[str, bytes] = {}
        for first in range(0, len(names), FILES_PER_REQUEST):
            answer = await self._call(
                "POST", "files/read", {"paths": names[first : first + FILES_PER_REQUEST]}, user=user
            )
            contents |= {file["path"]: base64.b64decode(file["content"]) for file in answer["files"]}
        return contents

    async def _upload(self, content: Input, resume_key: str | None, **options: Any) -> None:
        chunks = chunks_of(content)
        if resume_key is not None:
            upload_id = _upload_id(resume_key, options)
            start, chunks = await self._skip_what_arrived(upload_id, chunks)
            options |= {"upload": upload_id, "start": start}
        async with contextlib.aclosing(self._stream("upload", chunks, **options).events()) as events:
            async for _ in events:
                pass

    async def _skip_what_arrived(
        self, upload_id: str, chunks: AsyncIterator[bytes]
    ) -> tuple[int, AsyncIterator[bytes]]:
        """Returns how much the sandbox has, and the rest of the content."""
        import hashlib

        try:
            arrived = await self._call("GET", f"uploads/{upload_id}")
        except NotFound:
            return 0, chunks

        digest, missing, rest = hashlib.sha256(), arrived["size"], b""
        while missing and (chunk := await anext(chunks, None)) is not None:
            digest.update(chunk[:missing])
            rest, missing = chunk[missing:], max(missing - len(chunk), 0)
        if missing or digest.hexdigest() != arrived["sha256"]:
            await self._call("DELETE", f"uploads/{upload_id}")
            raise Conflict(
                "The content has changed since the interrupted upload. Upload it again, from its start."
            )
        return arrived["size"], _preceded_by(rest, chunks)

    def _stream(self, kind: str, stdin: AsyncIterator[bytes] | None = None, **options: Any) -> Stream:
        opening = {"type": kind, "sandbox": self.id, "idempotency_key": new_key(), **to_request_body(options)}
        return Stream(self._connection, opening, stdin)

    async def _call(self, method: str, route: str, body: Any = None, /, **query: Any) -> Any:
        return await self._connection.call(method, f"{self._path}/{route}", body, **query)

    @property
    def _path(self) -> str:
        return f"/sandboxes/{path_segment(self.id)}"


def _upload_id(resume_key: str, options: dict[str, Any]) -> str:
    # Imported here because it is slow to load, and few programs need it.
    import uuid

    return str(uuid.uuid5(uuid.NAMESPACE_URL, ascii((resume_key, to_json(options["path"]), options["user"]))))


async def _preceded_by(first: bytes, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for chunk in chunks:
        yield chunk
