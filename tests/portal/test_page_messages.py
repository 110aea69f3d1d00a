"""A message that can reach a page names no CLI command, flag or header. Those go in an error's `api_advice`."""

import ast
import re
from pathlib import Path

from sandboxes.lifecycle.actions import stop_sandbox
from tests.support.sandboxes import create
from tests.support.team import Api, browser_of

ROOT = Path(__file__).parents[2]
FOR_PROGRAMS = re.compile(
    r"`sandglass |`--\w|\s--\w|Idempotency-Key|Authorization:|next_cursor`|:snapshot`?[ ,.]"
)
# What these modules say reaches only programs, a terminal, or the operator's shell.
NOT_FOR_PAGES = re.compile(
    r"/(api|schemas|sockets|authentication)\.py$|web/idempotency|expiry/warnings|/(management|migrations|ssh)/"
)
# No page has a control for these: a Dockerfile's flags, how the operator starts a server, and the CLI's own login.
WITHOUT_A_CONTROL = re.compile(r"^(RUN|ADD) --|--no-host|that code.*`sandglass login`")


def sentences_for_pages(tree):
    """Every string of several words, apart from docstrings, scripts and `api_advice`."""
    exempt = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            exempt.add(node.value)
        elif isinstance(node, ast.keyword) and node.arg == "api_advice":
            exempt.update(ast.walk(node.value))

    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in exempt:
            is_script = "\n" in node.value or node.value.startswith(("git ", "set ", "diff "))
            if not is_script:
                yield node.lineno, node.value


def advice_for_programs(source):
    return [
        (line, text)
        for line, text in sentences_for_pages(ast.parse(source))
        if FOR_PROGRAMS.search(text) and not WITHOUT_A_CONTROL.search(text)
    ]


def test_no_message_for_a_page_names_the_cli():
    assert advice_for_programs(
        'ApiError("invalid", f"No {x}. Use `--wait`.", api_advice="Use `--repo`.")'
    ) == [(1, ". Use `--wait`.")]

    paths = [
        path
        for app in ("billing", "common", "sandboxes", "workspaces")
        for path in (ROOT / app).rglob("*.py")
    ]
    found = {
        f"{path.relative_to(ROOT)}:{line}": text
        for path in paths
        if not NOT_FOR_PAGES.search(str(path.relative_to(ROOT)))
        for line, text in advice_for_programs(path.read_text())
    }

    assert found == {}


def test_a_page_and_the_api_each_get_their_own_advice(team, fake_host):
    sandbox = stop_sandbox(actor=team.admin, sandbox=create(team.admin, name="box"))

    page = browser_of(team.admin).post("/w/acme/sandboxes/box/commands/run", {"command": "true"})
    api = Api(team.admin).call("POST", f"/sandboxes/{sandbox}/commands", {"command": "true"})

    assert "Press Start first." in page.text
    assert "sandglass sandboxes" not in page.text
    assert api.json()["message"].endswith("Use `sandglass sandboxes start box`.")
