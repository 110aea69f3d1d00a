"""Finds the portal's URL, the token and the workspace: in arguments, the environment or the saved login."""

import json
import os
import re
import sys
from typing import NamedTuple
from urllib.parse import urlsplit

from sandglass.errors import Invalid, Unauthorized

FORMAT = 1


class Login(NamedTuple):
    url: str
    token: str
    workspace: str | None = None

    def __repr__(self) -> str:
        return f"Login(url={self.url!r}, workspace={self.workspace!r})"


def find_login(url: str | None = None, token: str | None = None, workspace: str | None = None) -> Login:
    url = url or os.environ.get("SANDGLASS_URL", "").strip()
    token = token or os.environ.get("SANDGLASS_TOKEN", "").strip()
    workspace = workspace or os.environ.get("SANDGLASS_WORKSPACE", "").strip()

    saved = None if url and token else saved_login()
    # A saved token is never sent to any portal but the one that issued it.
    if saved and (not url or clean_url(url) == saved.url):
        url, workspace = saved.url, workspace or (None if token else saved.workspace)
        token = token or saved.token

    if not (url and token):
        raise Unauthorized(
            "You are not logged in. Run `sandglass login URL`, or set SANDGLASS_URL and SANDGLASS_TOKEN."
        )
    if workspace and not re.fullmatch(r"[A-Za-z0-9-]+", workspace):
        raise Invalid(
            f"{workspace!r} is not the name of a workspace. `sandglass workspaces list` shows yours."
        )
    return Login(clean_url(url), clean_token(token), workspace or None)


def clean_url(text: str) -> str:
    """Accepts the URL of any page of the portal, such as a URL copied from the browser."""
    text = text.strip()
    if "://" not in text:
        text = f"{'http' if is_loopback(f'//{text}') else 'https'}://{text}"

    try:
        parts = urlsplit(text)
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and not re.search(r"[\s@]", parts.netloc)
        ):
            return f"{parts.scheme}://{parts.netloc.lower()}"
    except ValueError:
        pass
    raise Invalid(f"{text!r} is not the URL of a portal. Write it like https://sandglass.example.com.")


def clean_token(text: str) -> str:
    """Accepts a token alone, or lines like those of owner.env."""
    match = re.search(r"SANDGLASS_TOKEN=['\"]?([\w-]+)", text, re.ASCII)
    token = match[1] if match else text.strip().strip("'\"").removeprefix("Bearer ")
    stray = re.search(r"[^\w-]", token, re.ASCII)
    if stray or not token:
        cause = f"it contains the character {stray[0]!a}" if stray else "it is empty"
        raise Invalid(
            f"That is not a token: {cause}. Tokens begin with sgl_. Create one on your Account page."
        )
    return token


def is_loopback(url: str) -> bool:
    return bool(re.match(r"(\w+:)?//(localhost|127(\.\d+){3}|\[::1\])([:/]|$)", url, re.IGNORECASE))


def login_path() -> str:
    variable = "APPDATA" if sys.platform == "win32" else "XDG_CONFIG_HOME"
    return os.path.join(
        os.environ.get(variable) or os.path.expanduser("~/.config"), "sandglass", "login.json"
    )


def saved_login() -> Login | None:
    try:
        with open(login_path(), encoding="utf-8") as file:
            record = json.load(file)
        if record["format"] > FORMAT:
            raise Invalid(
                f"{login_path()} was saved by a newer client. Upgrade this client, or log in again."
            )
        return Login(record["url"], record["token"], record["workspace"])
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, TypeError):
        raise Invalid(
            f"The saved login in {login_path()} cannot be read. Run `sandglass login URL` again."
        ) from None


def save_login(login: Login) -> None:
    path = login_path()
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    temporary = f"{path}.{os.getpid()}"
    with open(
        os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8"
    ) as file:
        json.dump({"format": FORMAT, **login._asdict()}, file)
    os.replace(temporary, path)


def forget_login() -> bool:
    try:
        os.remove(login_path())
    except FileNotFoundError:
        return False
    return True
