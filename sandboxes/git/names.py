"""Reads a repository's URL and a branch's name as people paste them."""

import re

import httpx

from common.errors import ApiError, quoted
from common.outbound import GIT

MAX_URL_CHARACTERS = 500
MAX_BRANCH_BYTES = 200

_SSH = re.compile(r"ssh://(?:[\w.-]+@)?([\w.-]+)(?::\d+)?/(.+)|[\w.-]+@([\w.-]+):/?(?!.*@)(.+)")
_BARE = re.compile(r"[\w-]+(\.[\w-]+)+(:\d+)?/[^@]+")
_PATH = re.compile(r"(/(?!\.\.?(/|$))([A-Za-z0-9._~+-]|%20|%[89A-F][0-9A-F])+)+")
_GITHUB_CLOUD = re.compile(r"github\.com|[a-z0-9-]+\.ghe\.com")
# The forms of an Azure DevOps host and path. If the project is omitted, it has the repository's name.
_AZURE = [
    re.compile(form)
    for form in (
        r"(ssh\.dev\.azure|vs-ssh\.visualstudio)\.com/v3/(?P<org>[^/]+)/(?P<project>[^/]+)/(?P<name>[^/]+)",
        r"dev\.azure\.com/(?P<org>[^/]+)/((?P<project>[^/]+)/)?_git/(?P<name>[^/]+)",
        r"(?P<org>[^./]+)\.visualstudio\.com/(DefaultCollection/)?((?P<project>[^/]+)/)?_git/(?P<name>[^/]+)",
    )
]
# Matches the URL of a page within a repository, and captures the repository's own path.
_PAGE = re.compile(r"(/[^/]+/[^/]+?)/(-/.*|src/(branch|commit|tag)/.*|pulls/\d+.*)|(/.+)/-/.*")
# The rules of `git check-ref-format --branch`.
_BAD_BRANCH = re.compile(r"[ ~^:?*\[\\]|\.\.|@\{|//|^[-/]|[/.]$|(^|/)\.|\.lock(/|$)|^(@|HEAD)$|^refs/")


def clean_repository(text: str, *, field: str = "repo") -> str:
    """Returns the repository's HTTP URL, without `.git`. An SSH address becomes the same repository's HTTPS URL."""
    text = text.strip()
    if ssh := _SSH.fullmatch(text):
        text = f"https://{ssh[1] or ssh[3]}/{ssh[2] or ssh[4]}"
    elif _BARE.fullmatch(text):
        text = f"https://{text}"

    # Azure DevOps puts the organisation before the host, and its name can be as long as a token.
    text = re.sub(r"^https://([\w-]+)@(?=dev\.azure\.com/\1/)", "https://", text)
    if re.match(r"([^/]*//)?[^/]*(:[^/]*@|@[^/]*/)", text) and not re.match(r"https?://[\w.-]{1,30}@", text):
        message = (
            "That address holds a credential. Leave it out, and register the repository with it instead."
        )
        raise ApiError("invalid", message, field=field)
    try:
        url = httpx.URL(GIT.clean_url(text))
    except ApiError as error:
        raise ApiError("invalid", error.message, field=field) from None

    host = "github.com" if url.host == "www.github.com" else url.netloc.decode()
    path = _own_path(host, url.raw_path.decode().partition("?")[0])
    if azure := next(filter(None, (form.fullmatch(host + path) for form in _AZURE)), None):
        host, path = (
            "dev.azure.com",
            f"/{azure['org']}/{azure['project'] or azure['name']}/_git/{azure['name']}",
        )
    if not _PATH.fullmatch(path) or len(host + path) > MAX_URL_CHARACTERS - 8:
        message = f"{quoted(host + path)} is not a repository's address, like {GIT.example}."
        raise ApiError("invalid", message, field=field)
    return f"{'https' if azure or _GITHUB_CLOUD.fullmatch(host) else url.scheme}://{host}{path}"


def is_github_cloud(url: str) -> bool:
    """Whether GitHub itself hosts the repository, at github.com or at an enterprise's name under ghe.com."""
    return bool(_GITHUB_CLOUD.fullmatch(httpx.URL(url).netloc.decode()))


def is_azure_devops(url: str) -> bool:
    """Decides by the URL's path, since an Azure DevOps Server can have any host name."""
    return "/_git/" in url


def clean_branch(text: str, *, field: str = "branch") -> str:
    name = text.strip().removeprefix("refs/heads/")
    if (
        not name
        or not name.isprintable()
        or _BAD_BRANCH.search(name)
        or len(name.encode()) > MAX_BRANCH_BYTES
    ):
        message = (
            f"{quoted(text)} is not a name that git takes for a branch, of up to {MAX_BRANCH_BYTES} bytes."
        )
        raise ApiError("invalid", message, field=field)
    return name


def require_encrypted_transport(url: str) -> None:
    address = httpx.URL(url)
    if address.scheme == "http" and not GIT.is_internal(address):
        message = "Over http, the credential would cross the internet unencrypted. Use an https address."
        raise ApiError("invalid", message, field="url")


def _own_path(host: str, path: str) -> str:
    if _GITHUB_CLOUD.fullmatch(host):
        path = "/".join(path.split("/")[:3])
    elif azure := re.match(r".+?/_git/[^/]+", path):
        path = azure[0]
    elif page := _PAGE.fullmatch(path):
        path = page[1] or page[4]
    return path.rstrip("/").removesuffix(".git")
