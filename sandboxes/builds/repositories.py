"""Reads a repository's files for a build. git runs in a sandbox, and reaches its host through the git proxy."""

import contextlib
import re
from collections.abc import Callable, Iterator
from functools import partial

from asgiref.sync import async_to_sync

from common.errors import quoted
from sandboxes.builds.sandboxes import job_sandbox, run_process
from sandboxes.builds.trees import FileTree
from sandboxes.git.access import origin_url, repository_access
from sandboxes.images import job_logs
from sandboxes.images.blobs import Draft
from sandboxes.images.documents import image_error
from sandboxes.images.work import Work

# The default image's /workspace holds the checkout. A missing large file shows up when a step needs it.
_FETCH = """
set -e
cd /workspace
export GIT_TERMINAL_PROMPT=0 GIT_LFS_SKIP_SMUDGE=1
git init --quiet --object-format="$([[ ${#2} == 64 ]] && echo sha256 || echo sha1)"
git remote add origin "$1"
git config http.proxy ""
git fetch --quiet --depth 1 origin "$2"
git checkout --quiet FETCH_HEAD
"""
_PACK = """
cd /workspace
if [[ $1 == large ]] && git grep --quiet filter=lfs -- "*.gitattributes"; then git lfs pull >&2; fi
paths=()
for path in "${@:2}"; do [[ -e $path ]] && paths+=("./$path"); done
exec tar --create --exclude=./.git --exclude=././.git --files-from=/dev/null "${paths[@]}"
"""

# Returns those of the given paths that exist. With `large`, Git LFS files have their content.
ReadFiles = Callable[..., FileTree]


@contextlib.contextmanager
def open_checkout(work: Work) -> Iterator[ReadFiles]:
    repo, wanted = work.build.repo, work.build.branch
    log = partial(job_logs.append, work.job.id)
    work.announce(f"Fetching {repo}.")
    with job_sandbox(work, [], repo=repo) as sandbox:
        if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit := wanted or ""):
            branches = async_to_sync(repository_access(sandbox).remote.branches)()
            if not (commit := branches.names.get(wanted or branches.default or "", "")):
                raise image_error(
                    f"{repo} has no {f'branch {quoted(wanted)}' if wanted else 'default branch'}."
                )
        argv = ["bash", "-c", _FETCH, "fetch", origin_url(sandbox), commit]
        if not run_process(work, sandbox, argv, b"", out=log, err=log):
            raise image_error(f"git could not fetch {repo}. The log says why.")
        work.log(f"Its commit is {commit}.")

        def read_files(*paths: str, large: bool = False) -> FileTree:
            draft, argv = (
                Draft(work.blobs.folder),
                ["bash", "-c", _PACK, "pack", "large" if large else "", *paths],
            )
            is_whole = run_process(work, sandbox, argv, b"", out=draft.write, err=log)
            draft.close()
            if not is_whole:
                raise image_error(f"The files of {repo} could not be read. The log says why.")
            return FileTree.read(work, draft.path, "The repository")

        yield read_files
