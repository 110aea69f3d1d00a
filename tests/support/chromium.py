"""Steps that several browser tests take."""

import base64
import os
import sys
import time
from pathlib import Path

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP


def launch_chromium(playwright):
    launcher = Path(__file__).with_name("chromium_without_netlink.py")
    # The launcher needs this environment's Python.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    # A page here is closed before V8's optimising compilers have paid for themselves.
    options = ["--js-flags=--max-opt=1"]
    return playwright.chromium.launch(executable_path=launcher, args=options, env=os.environ | {"PATH": path})


def sign_in(page, link):
    page.goto(link)
    with page.expect_navigation():
        page.get_by_role("button", name="Continue").click()


def authenticator_code(page):
    """The current code for the secret that the page shows."""
    secret = base64.b32decode(page.locator(".copy code").inner_text())
    return TOTP(secret, 6, SHA1(), 30).generate(time.time()).decode()


def turn_on_two_factor(page):
    """Call this on the page that shows the secret."""
    page.get_by_label("Authenticator code").fill(authenticator_code(page))
    with page.expect_navigation():
        page.keyboard.press("Enter")
