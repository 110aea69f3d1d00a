"""What the guest's script commits, and what it finds that a branch cannot carry, with real git."""

import json
import os
import subprocess
import sys

import pytest

from sandboxes.git.proxy import MAX_WAIT_SECONDS
from sandboxes.tasks import in_guest, saving

SET_UP = """
git init -q lib; (cd lib; echo 1 > file; git add .; git commit -qm One; git tag v1; echo 2 > file; git commit -qam Two)
git init -q remote; cd remote; echo 1 > file; echo build > .gitignore
git submodule -q add ../lib; git add .; git commit -qm First; git tag -am First v1
git switch -qc dev; echo dev > dev; git add .; git commit -qm Dev
git commit -qm Pull --allow-empty; echo pull > pull; git add .; git commit -qm Pull
git update-ref refs/pull/1/head HEAD; git reset -q --hard HEAD~2; git switch -q main
git clone -q --no-local . ../work; cd ../work; git switch -qc own; git update-ref refs/sandglass/start HEAD
"""
COMMIT = "echo work > new; git add new; git commit -qm New"
LIB = "git submodule -q update --init; cd lib"
ASSUMED, SKIPPED = "git update-index --assume-unchanged file", "git update-index --skip-worktree file"


class Guest:
    def __init__(self, folder):
        self.folder, self.work = folder, folder / "work"
        self._variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "SANDGLASS_BRANCH": "own"}
        settings = '[user]\nname = A\nemail = a@example.com\n[protocol "file"]\nallow = always\n'
        (folder / ".gitconfig").write_text(f"{settings}[init]\ndefaultBranch = main\n")
        self.work.mkdir()
        self.shell(f"cd ..; {SET_UP}")

    def shell(self, line):
        return self._run("bash", "-ec", line)

    def survey(self):
        self._run(sys.executable, "-I", in_guest.__file__, "survey")

    def save(self):
        arguments = ["save", self.folder / "patch", self.folder / "remote", "Title"]
        return json.loads(self._run(sys.executable, "-I", in_guest.__file__, *arguments))

    def changed(self, report):
        return self.shell(f"git diff --name-only main {report['commit'] or 'main'}").split()

    def _run(self, *argv):
        run = subprocess.run(argv, cwd=self.work, env=self._variables, check=True, stdout=subprocess.PIPE)
        return run.stdout.decode()


@pytest.fixture
def guest(tmp_path):
    return Guest(tmp_path)


UNSAVED = {
    "edited submodule": (f"{LIB}; echo work > file", "the submodule lib"),
    "commit in a submodule": (f"{LIB}; {COMMIT}", "the submodule lib"),
    "stash in a submodule": (f"{LIB}; echo work > file; git stash", "the submodule lib"),
    "submodule never checked out": ("echo work > lib/new", "the submodule lib"),
    "broken submodule": (f"{LIB}; echo work > file; rm -rf ../.git/modules", "the submodule lib"),
    "ignored submodule": (f"echo lib >> .git/info/exclude; {LIB}; echo work > file", "the submodule lib"),
    "nested repository": (f"git init -q 'a *'; cd 'a *'; {COMMIT}", "the nested repository a *"),
    "nested without a commit": ("git init -q app; echo work > app/new", "the nested repository app"),
    "nested clone": ("git clone -q ../lib vendor", "the nested repository vendor"),
    "branch": (f"git switch -qc idea; {COMMIT}; git switch -q own", "the branch idea"),
    "branch pushed to a folder": (
        f"git switch -qc idea; {COMMIT}; git remote set-url origin ../lib; git push -q origin idea; git switch own",
        "the branch idea",
    ),
    "stash": ("echo work > file; git stash", "a stash"),
    "stash of new files": ("echo work > new; git stash -u", "a stash"),
    "detached commit": (f"git switch -q --detach; {COMMIT}; git switch -q own", "the detached commit"),
    "tag": ("git tag -am Notes v2", "the tag v2"),
    "assumed and edited": (f"{ASSUMED}; echo 2 > file", "the assume-unchanged file file"),
    "assumed and removed": (f"{ASSUMED}; rm file", "the assume-unchanged file file"),
    "skipped and edited": (f"{SKIPPED}; echo 2 > file", "the skip-worktree file file"),
    "assumed, skipped and edited": (f"{ASSUMED}; {SKIPPED}; echo 2 > file", "the skip-worktree file file"),
    "assumed in a submodule": (f"{LIB}; {ASSUMED}; echo work > file", "the submodule lib"),
    "skipped in a worktree": (f"git worktree add -q tree; cd tree; {SKIPPED}; echo 2 > file", "the worktree"),
    "notes": ("git notes add -m Work", "the notes commits"),
    "worktree": ("git worktree add -q ../tree; echo work > ../tree/file", "the worktree"),
    "worktree inside": ("git worktree add -q tree; echo work > tree/file", "the worktree"),
    "detached worktree": (f"git worktree add -qd ../tree; cd ../tree; {COMMIT}", "the detached commit"),
}


@pytest.mark.parametrize(("line", "words"), UNSAVED.values(), ids=UNSAVED)
def test_work_that_the_branch_cannot_carry_is_named_and_the_rest_is_committed(guest, line, words):
    guest.shell(f"({line}); echo plain > plain")

    report = guest.save()

    assert [place[: len(words)] for place in report["unsaved"]] == [words]
    assert guest.changed(report) == ["plain"]


SAVED = {
    "nothing": ("true", []),
    "ignored": (f"git init -q build/dependency; cd build/dependency; {COMMIT}", []),
    "a look at another branch": ("git switch -q dev", []),
    "a look at a pull request": (
        "git fetch -q origin pull/1/head:pr; git switch -qd pr; git switch -q own",
        [],
    ),
    "submodule checked out": (LIB, []),
    "submodule moved": (f"{LIB}; git switch -qd v1", ["lib"]),
    "own branch left": (f"{COMMIT}; git switch -q main", ["new"]),
    "pushed and reset": (f"{COMMIT}; git push -q origin own; git reset -q --hard main", ["new"]),
    "another branch": (f"git switch -qc idea; {COMMIT}", ["new"]),
    "amended": (f"{COMMIT}; echo better > new; git commit -qa --amend -m New", ["new"]),
    "squashed": (f"git switch -qc idea; {COMMIT}; git switch -q own; git merge -q --squash idea", ["new"]),
    "stash applied": ("echo work | tee new > file; git stash -u; git stash apply", ["file", "new"]),
    "clean worktree": ("git worktree add -q tree", []),
    "killed in git": ("echo work > file; touch .git/index.lock", ["file"]),
    "everything removed": (
        "git rm -qrf .; echo work > new",
        [".gitignore", ".gitmodules", "file", "lib", "new"],
    ),
    "file made a folder": ("rm file; mkdir file; echo work > file/new", ["file", "file/new"]),
    "odd names": ("echo work | tee ./-n ':!x' > '*'; ln -s nowhere link", ["*", "-n", ":!x", "link"]),
    "assumed and only touched": (f"{ASSUMED}; touch file", []),
    "skipped and only touched": (f"{SKIPPED}; touch file", []),
    "skipped and absent": (f"{ASSUMED}; {SKIPPED}; rm file", []),
    "sparse checkout": ("git sparse-checkout set --no-cone /.gitignore; test ! -e file", []),
    "edited though sparse": ("git sparse-checkout set --no-cone /.gitignore; echo work > file", ["file"]),
    "sparse index": (
        "mkdir b; touch b/old; git add b; git commit -qm B; git sparse-checkout set --sparse-index a; touch new",
        ["b/old", "new"],
    ),
    "outside a sparse checkout": ("git sparse-checkout set a; mkdir b; echo work > b/new", ["b/new"]),
}


@pytest.mark.parametrize(("line", "paths"), SAVED.values(), ids=SAVED)
def test_what_is_committed_or_is_elsewhere_is_not_unsaved_work(guest, line, paths):
    guest.shell(line)

    report = guest.save()

    assert (report["unsaved"], guest.changed(report), bool(report["commit"])) == ([], paths, bool(paths))


def test_a_submodule_in_an_ignored_folder_does_not_hold_back_the_rest(guest):
    guest.shell("git submodule -q add ../lib vendor/lib; echo vendor/ >> .gitignore; git commit -qam Vendor")
    guest.shell("git branch -f main; git update-ref refs/sandglass/start HEAD")
    guest.shell("echo work | tee vendor/lib/file vendor/ignored file > new")

    report = guest.save()

    assert (report["unsaved"], guest.changed(report)) == (["the submodule vendor/lib"], ["file", "new"])


def test_a_pushed_commit_that_the_next_push_would_overwrite_is_unsaved_work(guest):
    guest.shell(f"{COMMIT}; git push -q origin own; git switch -q main; echo other > file")

    assert guest.save()["unsaved"] == ["the branch own"]


def test_a_file_of_which_git_holds_only_a_pointer_is_unsaved_work(guest):
    guest.shell(
        "mkdir -p .git/lfs/objects/ab/cd; touch .git/lfs/objects/ab/cd/abcd; echo oid sha256:abcd > big"
    )

    assert guest.save()["unsaved"] == ["files in Git LFS"]


def test_only_what_has_changed_since_the_survey_counts(guest):
    for case in ("branch", "stash", "tag", "worktree", "edited submodule", "nested without a commit"):
        guest.shell(UNSAVED[case][0])
    guest.survey()
    assert guest.save()["unsaved"] == []

    guest.shell("echo more >> app/new")
    assert guest.save()["unsaved"] == ["the nested repository app"]


MEANWHILE = {
    "tag moved": "git -C ../remote tag -f v1; git -C ../remote/lib tag -f v1",
    "tag deleted": "git -C ../remote tag -d v1; git -C ../remote/lib tag -d v1",
    "branch deleted": "git branch dev origin/dev; git -C ../remote branch -D dev; git fetch -q --prune",
    "no answer": "rm -rf ../remote",
}


@pytest.mark.parametrize("line", MEANWHILE.values(), ids=MEANWHILE)
def test_what_came_with_a_clone_is_not_work_whatever_becomes_of_its_remote(guest, line):
    guest.shell("git -C ../remote update-ref -d refs/pull/1/head")
    guest.survey()
    guest.shell(f"({LIB}); {line}")

    assert guest.save()["unsaved"] == []


@pytest.mark.parametrize("then", ["true", "git pack-refs", "git gc -q; git config a.b c"])
def test_a_new_tag_in_a_submodule_is_not_taken_for_one_of_its_clone(guest, then):
    guest.survey()
    guest.shell(f"{LIB}; git tag v2; sleep 0.02; {then}")

    assert guest.save()["unsaved"] == ["the submodule lib"]


@pytest.mark.parametrize(
    ("then", "doubt"),
    [("git init -q ../remote; git init -q ../remote/lib", ""), ("true", " (its remote did not answer)")],
)
def test_a_remote_that_does_not_answer_is_told_apart_from_an_empty_one(guest, then, doubt):
    guest.survey()
    guest.shell(f"git tag v2; ({LIB}; git tag v2); rm -rf ../remote; {then}")

    assert guest.save()["unsaved"] == [f"the submodule lib{doubt}", f"the tag v2{doubt}"]


def test_a_remote_has_longer_than_the_proxy_waits_and_all_of_them_less_than_a_step():
    assert MAX_WAIT_SECONDS < in_guest.REMOTE_SECONDS < in_guest.ALL_REMOTES_SECONDS < saving.STEP_SECONDS


def test_a_marked_file_that_a_snapshot_brought_counts_only_once_it_is_edited_again(guest):
    guest.shell(f"{SKIPPED}; echo private > file")
    guest.survey()
    assert guest.save()["unsaved"] == []

    guest.shell("echo more >> file")
    report = guest.save()

    assert (report["unsaved"], report["commit"]) == (["the skip-worktree file file"], "")


def test_a_long_list_is_counted(guest):
    guest.shell("for number in $(seq 20); do git tag t$number; done")

    report = guest.save()

    assert (len(report["unsaved"]), report["more_unsaved"]) == (8, 12)


@pytest.mark.parametrize("line", ["rm -rf .git", "rm -rf .git; git init -q", "echo broken > .git/index"])
def test_a_repository_that_is_gone_or_broken_is_an_error(guest, line):
    guest.shell(f"echo work > file; {line}")

    with pytest.raises(subprocess.CalledProcessError):
        guest.save()
