"""Changes files. Each operation answers one request, and runs on a worker thread."""

import contextlib
import errno
import os
import shutil
import stat
import threading
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from .defaults import absolute
from .errors import RequestError
from .listings import describe, exists
from .paths import error_for, errors_naming, locate
from .uploads import (
    Request,
    describe_upload,
    discard,
    finish_upload,
    unpack_upload,
    user_of,
    write_chunks,
)
from .writing import make_folder, with_parents

REMEMBERED_OPERATIONS = 1000

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL

# Maps the id of each recently finished operation to the idempotency key of the request that finished it, and to its
# answer, so that a request whose answer was lost can be repeated safely.
_done: OrderedDict[str, tuple[str, dict[str, Any]]] = OrderedDict()
# The ids of the operations that are running now.
_in_progress: set[str] = set()
_attempts_changed = threading.Condition()


def perform(request: Request) -> dict[str, Any]:
    key: str = request.get("key", "")
    # All requests of one upload share the upload's id. Any other operation is identified by its idempotency key.
    operation_id = request.get("upload") or key
    with _one_attempt_at_a_time(operation_id):
        if key and (earlier := _done.get(operation_id)) and earlier[0] == key:
            return earlier[1]
        # An upload's id may be reused once that upload has ended.
        _done.pop(operation_id, None)

        with errors_naming(path := absolute(request["path"], request.get("user", ""))):
            answer = OPERATIONS[request["operation"]](request | {"path": path})
        if key and not answer.get("has_more"):
            _done[operation_id] = key, answer
            if len(_done) > REMEMBERED_OPERATIONS:
                _done.popitem(last=False)
    return answer


def make_folders(request: Request) -> dict[str, Any]:
    """Makes a folder and its missing parents. A folder that exists already is left as it is."""
    user = user_of(request)
    with locate(request["path"]) as found:
        if found.status and not stat.S_ISDIR(found.status.st_mode):
            raise RequestError(f"{found.path!r} exists already, and is not a folder.", code="conflict")
        if found.status is None:
            with with_parents(found, user) as target:
                make_folder(target.folder, target.name, user, request["mode"])
        return {"is_new": found.status is None}


def move(request: Request) -> dict[str, Any]:
    source, target = request["path"], absolute(request["target"])
    with locate(source, follow=False) as old, contextlib.ExitStack() as stack:
        old.existing()
        with errors_naming(target):
            new = stack.enter_context(locate(target, follow=False))
        if new.status:
            raise RequestError(f"{new.path!r} exists already.", code="conflict")
        if new.missing:
            raise RequestError(f"There is no folder {os.path.dirname(new.path)!r}.", code="not_found")

        # The system does not say which of the two paths is at fault.
        with errors_naming(source, moved_to=target):
            try:
                os.rename(old.name, new.name, src_dir_fd=old.folder, dst_dir_fd=new.folder)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                _move_across(old.path, new.path)
    return {}


def remove(request: Request) -> dict[str, Any]:
    with locate(request["path"], follow=False) as found:
        if found.path in ("/", "/workspace"):
            raise RequestError(f"{found.path!r} itself cannot be deleted.")
        _delete(found.path)
    return {}


@contextlib.contextmanager
def _one_attempt_at_a_time(operation_id: str) -> Iterator[None]:
    """Makes a repeated request wait for the outcome of the first attempt, which may still be running."""
    with _attempts_changed:
        _attempts_changed.wait_for(lambda: not operation_id or operation_id not in _in_progress)
        _in_progress.add(operation_id)
    try:
        yield
    finally:
        with _attempts_changed:
            _in_progress.discard(operation_id)
            _attempts_changed.notify_all()


def _move_across(old: str, new: str) -> None:
    """Moves a path to another file system. The original is deleted only after the whole copy has succeeded."""
    if (new + "/").startswith(old.rstrip("/") + "/"):
        raise error_for(errno.EINVAL)
    try:
        _copy(old, new)
    except FileExistsError:
        # Another process created the target in the meantime, so it must not be deleted.
        raise
    except BaseException:
        with contextlib.suppress(OSError):
            _delete(new)
        raise
    _delete(old)


def _copy(old: str, new: str) -> None:
    with locate(old, follow=False) as found:
        status = found.existing()
        if stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(found.name, dir_fd=found.folder), new)
        elif stat.S_ISDIR(status.st_mode):
            os.mkdir(new, 0o700)
            with found.entered() as folder:
                for name in os.listdir(folder):
                    _copy(f"{old}/{name}", f"{new}/{name}")
        else:
            with found.open() as content, open(os.open(new, _NEW_FILE, 0o600), "wb") as copy:
                shutil.copyfileobj(content, copy)
    os.lchown(new, status.st_uid, status.st_gid)
    shutil.copystat(old, new, follow_symlinks=False)


def _delete(path: str) -> None:
    (shutil.rmtree if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)


OPERATIONS = {
    "describe": describe,
    "exists": exists,
    "make_folders": make_folders,
    "move": move,
    "remove": remove,
    "write_chunks": write_chunks,
    "describe_upload": describe_upload,
    "finish_upload": finish_upload,
    "unpack_upload": unpack_upload,
    "discard_upload": discard,
}
