"""Addresses and branches as people paste them, and pushes as a guest might forge them."""

import asyncio
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import ApiError
from sandboxes.git.names import clean_branch, clean_repository
from sandboxes.git.packets import FLUSH, Packets, packet, read_push

OWN = b"0" * 40 + b" " + b"1" * 40 + b" refs/heads/mine"


@pytest.mark.parametrize(
    "text",
    [
        " https://GitHub.com/acme/app.js.git/\n",
        "git@github.com:acme/app.js.git",
        "ssh://git@github.com:22/acme/app.js",
        "github.com/acme/app.js",
        "http://www.github.com/acme/app.js/tree/main/src?tab=readme#top",
        "https://someone@github.com:443/acme/app.js/pull/7",
    ],
)
def test_every_form_of_an_address_is_the_same_repository(text):
    assert clean_repository(text) == "https://github.com/acme/app.js"


@pytest.mark.parametrize(
    "text",
    [
        "https://acme@dev.azure.com/acme/My%20Shop/_git/app",
        "https://dev.azure.com/acme/My%20Shop/_git/app/pullrequest/7?path=/src",
        "git@ssh.dev.azure.com:v3/acme/My%20Shop/app",
        "ssh://git@ssh.dev.azure.com/v3/acme/My%20Shop/app",
        "acme@vs-ssh.visualstudio.com:v3/acme/My%20Shop/app",
        "https://acme.visualstudio.com/DefaultCollection/My%20Shop/_git/app",
        "https://acme.visualstudio.com/My%20Shop/_git/app",
    ],
)
def test_every_form_of_an_azure_devops_address_is_the_same_repository(text):
    assert clean_repository(text) == "https://dev.azure.com/acme/My%20Shop/_git/app"


def test_an_azure_devops_project_may_be_left_out_or_have_an_accent():
    assert clean_repository("dev.azure.com/acme/_git/app") == "https://dev.azure.com/acme/app/_git/app"
    assert clean_repository("dev.azure.com/acme/Café/_git/a") == "https://dev.azure.com/acme/Caf%C3%A9/_git/a"


def test_groups_and_ports_are_kept_and_pages_are_not():
    assert clean_repository("https://git.example/a/b/c/-/tree/main") == "https://git.example/a/b/c"
    assert clean_repository("https://git.example:3000/a/b/src/branch/main") == "https://git.example:3000/a/b"


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "acme/app",
            "https://github.com",
            "file:///etc",
            "ext::sh -c id",
            "https://git.example/a/%2e%2e/b",
        ),
        *("http://localhost/a/b", "http://10.0.0.1/a/b", "https://me:hunter2@git.example/a/b"),
        *("me:hunter2@git.example/a b", f"https://{'hunter2' * 6}@git.example/a/b"),
    ],
)
def test_what_is_no_public_address_is_refused_without_repeating_a_password(text):
    with pytest.raises(ApiError) as raised:
        clean_repository(text)
    assert "hunter2" not in raised.value.message


@given(st.lists(st.sampled_from([*"a/.-@{~*\\é ", ".lock", "HEAD"]), min_size=1, max_size=5).map("".join))
def test_a_branch_that_is_accepted_is_one_that_git_accepts(text):
    try:
        name = clean_branch(text)
    except ApiError:
        return
    assert (
        subprocess.run(["git", "check-ref-format", "--branch", name], capture_output=True, cwd="/").returncode
        == 0
    )


def objection_to(data):
    async def chunks():
        for start in range(0, len(data), 7):
            yield data[start : start + 7]

    try:
        return asyncio.run(read_push(Packets(chunks()))).blocking_reason("mine")
    except ApiError as error:
        return error.message


@pytest.mark.parametrize(
    "forged",
    [
        packet(OWN + b"\0report-status") + packet(OWN.replace(b"mine", b"main")),
        packet(OWN + b"\0report-status") + packet(OWN + b"\0push-options"),
        packet(OWN + b"\n" + OWN.replace(b"mine", b"main")),
        packet(OWN + b"/../main"),
        packet(OWN.replace(b"1", b"0")),
        packet(b"push-cert\0report-status") + packet(OWN),
        packet(OWN) + b"0001" + packet(OWN.replace(b"mine", b"main")),
        b"\x1f\x8b\x08\0",
    ],
)
def test_a_forged_push_is_refused(forged):
    assert objection_to(packet(b"shallow " + b"2" * 40) + packet(OWN + b"\0 side-band-64k") + FLUSH) is None
    assert objection_to(forged + FLUSH)
