"""Commits a task's changes, and finds the work that pushing its branch would not save.

The guest's Python runs this text in /workspace, so it imports only the standard library. It has two commands.

`survey` records what exists before the task's command runs.

`save PATCH_FILE REMOTE TITLE` commits, writes the patch, and prints a JSON report.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

START = "refs/sandglass/start"
MAX_NAMED = 8
# The git proxy may wait for up to two minutes when it is rate-limited.
REMOTE_SECONDS = 150
# However many remotes fail to answer, the step has to finish in time to print its report.
ALL_REMOTES_SECONDS = 360

# The survey's file is kept in .git, since the task's command may empty /tmp.
_SURVEY = "sandglass-survey"
_KINDS_OF_REF = {"heads": "the branch", "tags": "the tag", "notes": "the notes"}
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "commit.gpgSign=false",
    "log.showSignature=false",
)


class Repository:
    def __init__(self, folder: Path, *, index: str = "") -> None:
        self.folder, self._index = folder, index

    def git(self, *arguments: str, stdin: str = "", check: bool = True, seconds: int | None = None) -> str:
        # Without the ceiling, git would treat a folder with a broken .git as part of the repository above it.
        variables = {"GIT_CEILING_DIRECTORIES": str(self.folder.parent), "GIT_TERMINAL_PROMPT": "0"}
        variables |= {"GIT_INDEX_FILE": self._index} if self._index else {}
        argv = ["git", *(part for setting in _SETTINGS for part in ("-c", setting)), *arguments]
        result = subprocess.run(
            ["timeout", str(seconds), *argv] if seconds else argv,
            cwd=self.folder,
            env=os.environ | variables,
            input=os.fsencode(stdin),
            capture_output=True,
            check=check,
        )
        return os.fsdecode(result.stdout).removesuffix("\n")

    def records(self, *arguments: str) -> list[str]:
        return self.git(*arguments, "-z").split("\0")[:-1]

    def own_file(self, name: str) -> Path:
        return self.folder / self.git("rev-parse", "--git-path", name)

    def resolve(self, name: str) -> str:
        """Returns the object's id, or an empty string if there is no such object."""
        return self.git("rev-parse", "--quiet", "--verify", name, check=False)

    def refs(self, *prefixes: str) -> dict[str, str]:
        lines = self.git("for-each-ref", "--format=%(refname) %(objectname)", *prefixes).split("\n")
        return dict(line.split(" ") for line in lines if line)

    def pushed(self, refs: str) -> list[str]:
        """Returns the commits that this repository pushed to the remote branches in `refs`, newest first."""
        return self.git("log", "-g", "--format=%H", "--grep-reflog=update by push", refs, check=False).split()

    def fetched(self) -> set[str]:
        """Returns the tips that were fetched from a remote.

        Pushed tips do not count: the target may be a local folder.
        """
        return set(self.refs("refs/remotes").values()) - set(self.pushed("--remotes"))

    def cloned_refs(self) -> dict[str, str]:
        """Returns the refs that `git clone` fetched, or nothing if they can no longer be identified.

        A clone packs its refs before it creates a branch and writes its config. So the refs have been packed again if
        the file holds a branch or is newer than the config.
        """
        packed = self.own_file("packed-refs")
        if not packed.exists() or packed.stat().st_mtime_ns > self.own_file("config").stat().st_mtime_ns:
            return {}
        lines = re.findall(r"^(\w+) (refs/.+)$", os.fsdecode(packed.read_bytes()), re.MULTILINE)
        refs = {ref: target for target, ref in lines}
        return {} if any(ref.startswith("refs/heads/") for ref in refs) else refs

    def not_within(self, tips: Iterable[str], others: Iterable[str]) -> set[str]:
        """Returns the commits that are reachable from `tips` and not from `others`."""
        names = [*tips, *(f"^{other}" for other in others if other)]
        return set(self.git("rev-list", "--ignore-missing", "--stdin", stdin="\n".join([*names, ""])).split())

    def has_changes_of(self, commit: str, tip: str) -> bool:
        """Whether merging `tip` would add nothing, as after a squash, a cherry-pick or `stash apply`."""
        merged = self.git(
            "merge-tree", "--write-tree", "--allow-unrelated-histories", commit, tip, check=False
        )
        return merged == self.resolve(f"{commit}^{{tree}}")

    def worktrees(self) -> list["Repository"]:
        """Returns the linked worktrees whose folders still exist."""
        lines = self.records("worktree", "list", "--porcelain")
        folders = [Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")]
        return [Repository(folder) for folder in folders[1:] if folder.exists()]

    def submodules(self) -> list[str]:
        entries = self.records("ls-files", "--stage")
        return [entry.partition("\t")[2] for entry in entries if entry.startswith("160000 ")]

    def untracked(self) -> list[str]:
        """Returns the untracked paths. The path of a nested repository ends with a slash."""
        return self.records("ls-files", "--others", "--exclude-standard")

    def nested(self) -> list[str]:
        """Returns the repositories inside this one that it neither tracks nor ignores."""
        return [path.removesuffix("/") for path in self.untracked() if path.endswith("/")]

    def uncommitted(self) -> list[Path]:
        options = ("--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
        shown = [entry[3:] for entry in self.records("status", *options)]
        return [self.folder / path for path in [*shown, *self.hidden_edits()]]

    def hidden_edits(self) -> dict[str, str]:
        """Returns the changed files that git was told to overlook, each with its index flag."""
        flags, entries = {}, []
        for record in self.records("ls-files", "--stage", "-v"):
            letter, entry, path = record[0], record[2:], record.partition("\t")[2]
            # A file that a sparse checkout leaves out does not count as deleted.
            if letter == "h" or (letter in "Ss" and os.path.lexists(self.folder / path)):
                flags[path] = "assume-unchanged" if letter == "h" else "skip-worktree"
                entries.append(f"{entry}\0")
        if not flags:
            return {}
        with tempfile.TemporaryDirectory(dir=self.own_file("index").parent) as scratch:
            unflagged = Repository(self.folder, index=f"{scratch}/index")
            unflagged.git("update-index", "-z", "--index-info", stdin="".join(entries))
            unflagged.git("update-index", "-q", "--refresh")
            changed = unflagged.records("diff-files", "--name-only", "--ignore-submodules=dirty")
        return {path: flags[path] for path in changed}

    def loose_tips(self) -> Iterator[tuple[str, str]]:
        """Yields a description and an id for each stash and detached commit, which may be on no branch."""
        for stash in self.git("stash", "list", "--format=%H %P").splitlines():
            commit, _, _, *untracked = stash.split()
            yield from (("a stash", each) for each in (commit, *untracked))
        for name in ("MERGE_AUTOSTASH", "rebase-merge/autostash", "rebase-apply/autostash"):
            if (file := self.own_file(name)).exists():
                yield "a stash", file.read_text().strip()

        moves = self.git("log", "-g", "--format=%gs", "HEAD", "--", check=False)
        left = re.findall(r"^checkout: moving from ([0-9a-f]{40,64}) to ", moves, re.MULTILINE)
        is_detached = not self.git("branch", "--show-current")
        for commit in [*left, self.resolve("HEAD")] if is_detached else left:
            yield f"the detached commit {commit[:12]}", commit


class Search:
    """Finds work that exists only in this sandbox. `known` is what an earlier search found, which is ignored."""

    def __init__(self, known: Iterable[str] = (), *, asks_remotes: bool = True) -> None:
        self.found: set[str] = set()
        self._known, self._asks_remotes = set(known), asks_remotes
        self._unanswered: set[Path] = set()
        self._deadline = time.monotonic() + ALL_REMOTES_SECONDS

    def inside(self, repository: Repository, recorded_in: str) -> dict[str, str]:
        """Returns the path and a description of each submodule or nested repository that holds unsaved work."""
        declared = repository.git("config", "-f", ".gitmodules", "--get-regexp", r"\.path$", check=False)
        worktrees = {each.folder for each in repository.worktrees()}
        places = {}
        for path in repository.submodules():
            if self._has_work(repository.folder / path, repository.resolve(f"{recorded_in}:{path}")):
                is_declared = f".path {path}\n" in f"{declared}\n"
                places[path] = f"the {'submodule' if is_declared else 'nested repository'} {path}"
        for path in repository.nested():
            if (folder := repository.folder / path) not in worktrees:
                head = Repository(folder).resolve("HEAD")
                if self._is_new(folder, "HEAD", head) | self._has_work(folder, head):
                    places[path] = f"the nested repository {path}"
        return {
            path: description + self._caveat(repository.folder / path) for path, description in places.items()
        }

    def hidden(self, top: Repository) -> list[str]:
        """Describes the edits that an index flag hides.

        They are not committed, since such a flag often guards a secret.
        """
        return [
            f"the {flag} file {path}"
            for path, flag in top.hidden_edits().items()
            if self._has_new_files(top.folder, [top.folder / path])
        ]

    def aside(self, repository: Repository, saved: str, remote: str, own_ref: str = "") -> list[str]:
        """Describes the refs, stashes and worktrees whose work is neither in the commit `saved` nor on a remote."""
        places, tips, tags = [], [*repository.loose_tips()], {}
        cloned, fetched = repository.cloned_refs(), repository.fetched()
        for ref, target in repository.refs(*(f"refs/{kind}" for kind in _KINDS_OF_REF)).items():
            _, kind, name = ref.split("/", 2)
            if kind != "tags":
                tips.append((f"{_KINDS_OF_REF[kind]} {name}", target))
            elif self._is_new(repository.folder, ref, target) and cloned.get(ref) != target:
                tags[ref] = target
        for worktree in repository.worktrees():
            tips += worktree.loose_tips()
            if self._has_new_files(worktree.folder, worktree.uncommitted()):
                places.append(f"the worktree {worktree.folder}")

        tips = [
            (description, tip) for description, tip in tips if self._is_new(repository.folder, "commit", tip)
        ]
        # Remember the fetched tips. A later fetch may prune one, and leave it reachable only from a local branch.
        self.found.update(_digest(repository.folder, "commit", tip) for tip in fetched)
        elsewhere = {saved, repository.resolve(START), *fetched, *cloned.values()}
        only_here = repository.not_within((tip for _, tip in tips), elsewhere)
        if self._asks_remotes and (only_here or tags):
            theirs = self._remote_refs(repository, remote)
            # The push is about to replace what the task's own branch holds.
            theirs.pop(own_ref, None)
            only_here = repository.not_within(only_here, {*elsewhere, *theirs.values()})
            tags = {ref: target for ref, target in tags.items() if theirs.get(ref) != target}

        caveat = self._caveat(repository.folder)
        for description, tip in tips:
            if tip in only_here and not (saved and repository.has_changes_of(saved, tip)):
                places.append(description + caveat)
        return places + [f"the tag {ref.removeprefix('refs/tags/')}{caveat}" for ref in tags]

    def _remote_refs(self, repository: Repository, remote: str) -> dict[str, str]:
        """Returns the remote's refs. A remote that does not answer is assumed to have none, so that no work is lost."""
        seconds = max(min(REMOTE_SECONDS, int(self._deadline - time.monotonic())), 1)
        try:
            listing = repository.git("ls-remote", remote, seconds=seconds)
        except subprocess.CalledProcessError:
            if repository.git("remote"):
                self._unanswered.add(repository.folder)
            return {}
        return {line.partition("\t")[2]: line.partition("\t")[0] for line in listing.split("\n")}

    def _caveat(self, folder: Path) -> str:
        return " (its remote did not answer)" if folder in self._unanswered else ""

    def _has_work(self, folder: Path, recorded: str) -> bool:
        """`recorded` is the commit that the enclosing repository has recorded for this folder."""
        if (folder / ".git").exists():
            try:
                inner = Repository(folder)
                edited = self._has_new_files(folder, inner.uncommitted())
                return any([edited, self.aside(inner, recorded, "origin"), self.inside(inner, "HEAD")])
            except subprocess.CalledProcessError:
                pass
        # git cannot see the files in a submodule that is broken or was never checked out.
        return self._has_new_files(folder, list(folder.rglob("*")))

    def _has_new_files(self, folder: Path, paths: list[Path]) -> bool:
        times = [(str(path), path.lstat().st_mtime_ns if os.path.lexists(path) else 0) for path in paths]
        return bool(paths) and self._is_new(folder, "files", sorted(times))

    def _is_new(self, *facts: object) -> bool:
        self.found.add(digest := _digest(*facts))
        return digest not in self._known


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def survey(top: Repository) -> None:
    search = Search(asks_remotes=False)
    search.inside(top, START)
    search.hidden(top)
    search.aside(top, "", "")
    top.own_file(_SURVEY).write_text("\n".join(search.found))


def save(top: Repository, patch_file: str, remote: str, title: str) -> None:
    branch, start = os.environ["SANDGLASS_BRANCH"], top.git("rev-parse", "--verify", START)
    surveyed = top.own_file(_SURVEY)
    search = Search(surveyed.read_text().split() if surveyed.exists() else ())

    inside = search.inside(top, START)
    _commit_all(top, title, leaving_out=set(inside))
    last_pushed = next(iter(top.pushed(f"refs/remotes/origin/{branch}")), "")
    commit = _result(top, branch, start)
    commit = last_pushed or start if commit == start else commit

    form = ("--binary", "-M", "--no-color", "--no-ext-diff", "--no-textconv", "--submodule=short")
    names = ("--src-prefix=a/", "--dst-prefix=b/", f"--output={patch_file}")
    top.git("-c", "core.quotePath=false", "diff", *form, *names, start, commit, "--")

    aside = search.aside(top, commit, remote, f"refs/heads/{branch}")
    large = _upload_large_files(top, patch_file, remote, commit)
    places = list(dict.fromkeys([*inside.values(), *search.hidden(top), *aside, *large]))
    report = {
        "commit": "" if commit == start else commit,
        "last_pushed": last_pushed,
        "patch_bytes": Path(patch_file).stat().st_size,
        "unsaved": [os.fsencode(place).decode(errors="replace")[:100] for place in places[:MAX_NAMED]],
        "more_unsaved": len(places[MAX_NAMED:]),
    }
    print(json.dumps(report))


def _commit_all(top: Repository, title: str, *, leaving_out: set[str]) -> None:
    """Leaves out the inner repositories in `leaving_out`. git would record only a commit id that nobody else has."""
    # The task's command may have been killed while git held this lock.
    top.own_file("index.lock").unlink(missing_ok=True)
    # `add --all` rejects a path in an ignored folder, even a path that it is told to exclude.
    paths = "\0".join(f":(exclude,literal){path}" for path in top.submodules() if path in leaving_out)
    top.git("add", "--update", "--sparse", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=paths)
    files = "".join(f"{path}\0" for path in top.untracked() if not path.endswith("/"))
    top.git("update-index", "--add", "--replace", "-z", "--stdin", stdin=files)
    if top.git("write-tree") != top.resolve("HEAD^{tree}"):
        top.git("commit", "--quiet", "--allow-empty", "--cleanup=whitespace", f"--message={title}")


def _result(top: Repository, branch: str, start: str) -> str:
    """Returns the commit to push: HEAD, unless the command only checked out another commit and left its own branch."""
    head, own = top.git("rev-parse", "--verify", "HEAD"), top.resolve(f"refs/heads/{branch}")
    return own if own and not top.not_within([head], [own, start, *top.fetched()]) else head


def _upload_large_files(top: Repository, patch_file: str, remote: str, commit: str) -> list[str]:
    """The push runs no hooks, and carries only the pointers to Git LFS files. Reports any that stay behind."""
    store = top.own_file("lfs/objects")
    if not store.exists():
        return []
    objects = {f"+oid sha256:{path.name}\n".encode(): path.name for path in store.glob("*/*/*")}
    with Path(patch_file).open("rb") as patch:
        if not (new := [objects[line] for line in patch if line in objects]):
            return []
    try:
        top.git("lfs", "push", "--object-id", remote, *new, seconds=REMOTE_SECONDS)
        # The task's own earlier commits may have others.
        top.git(
            "-c", f"lfs.url={remote}/info/lfs", "lfs", "push", "origin", commit, seconds=REMOTE_SECONDS // 3
        )
    except subprocess.CalledProcessError:
        return ["files in Git LFS"]
    return []


if __name__ == "__main__":
    step, *arguments = sys.argv[1:]
    try:
        (save if step == "save" else survey)(Repository(Path.cwd()), *arguments)
    except subprocess.CalledProcessError as error:
        sys.exit(os.fsdecode(error.stderr))
