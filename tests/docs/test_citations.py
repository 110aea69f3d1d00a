"""What the manual quotes from the repository is still there: messages, paths, test names and settings."""

import ast
import functools
import re
import subprocess
from pathlib import PurePath

import pytest

from tests.docs.manual import ROOT, Page, all_pages

PACKAGES = ("billing", "client/sandglass", "common", "hypervisor", "portal", "sandboxes", "workspaces")
# Stands for each value that an f-string fills in.
VALUE = "…"
# These look like paths of the repository. The first is in the data directory, and the build makes the second.
NOT_IN_THE_REPOSITORY = {"portal/secret_key", "static/vendor"}
# On any other page, a name like `repro.py` is a file of the reader's.
PAGES_ABOUT_THE_SOURCE = ("docs/architecture.md", "docs/contributing.md", "docs/guarantees.md")


@functools.cache
def product_strings():
    """Each string in the product's source, apart from docstrings."""
    trees = [ast.parse(path.read_text()) for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    return {text for node in nodes if node not in docstrings and (text := _text_of(node))}


def _text_of(node):
    if isinstance(node, ast.JoinedStr):
        return "".join(part.value if isinstance(part, ast.Constant) else VALUE for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def is_in_the_product(message):
    return any(message in text for text in product_strings())


def test_each_message_that_troubleshooting_quotes_is_in_the_product():
    messages = re.findall(r"^> (.+)", Page("docs/troubleshooting.md").path.read_text(), re.MULTILINE)

    assert messages
    assert [message for message in messages if not is_in_the_product(message)] == []


def test_the_settings_page_has_each_variable_that_the_server_reads_and_no_other():
    files = [ROOT / "scripts/setup", *(ROOT / "portal").rglob("*.py"), *(ROOT / "hypervisor").glob("*.py")]
    files.append(ROOT / "hypervisor/protocol/outbound_proxy.py")
    name = r"\b(?:SANDGLASS|STRIPE)_[A-Z_]+|\bDATABASE_URL|\bREDIS_URL"
    read = {found for path in files for found in re.findall(name, path.read_text())}
    # `up` only writes these two, for the users' CLI.
    read -= {"SANDGLASS_URL", "SANDGLASS_TOKEN"}

    rows = re.findall(r"^\| (`.+?) \|", Page("docs/settings.md").path.read_text(), re.MULTILINE)
    assert set(re.findall(name, " ".join(rows))) == read


@functools.cache
def repository_paths():
    """Each file that is in git or about to be, and each folder above one."""
    argv = ["git", "-c", "safe.directory=*", "ls-files", "--cached", "--others", "--exclude-standard", "-z"]
    files = [
        PurePath(name) for name in subprocess.check_output(argv, cwd=ROOT, text=True).split("\0") if name
    ]
    return {str(path) for file in files if (ROOT / file).exists() for path in (file, *file.parents)}


def inline_code(page):
    prose = re.sub(r"^```.*?^```", "", page.path.read_text(), flags=re.DOTALL | re.MULTILINE)
    return re.findall(r"`([^`]+)`", prose)


def cited_paths(page):
    """The words of a page's inline code and shell examples that begin with one of the repository's top folders."""
    tops = "|".join(
        re.escape(path) for path in repository_paths() if "/" not in path and (ROOT / path).is_dir()
    )
    commands = [block.text for block in page.blocks if block.language in ("sh", "console")]
    words = " ".join([*inline_code(page), *commands]).replace("/opt/sandglass/", "").split()
    return {word.rstrip("/") for word in words if re.fullmatch(rf"(?!\./)({tops})/[\w./-]*(::\w+)?", word)}


def is_in_the_repository(citation):
    path, _, test_name = citation.partition("::")
    return path in repository_paths() and (not test_name or f"def {test_name}(" in (ROOT / path).read_text())


@pytest.mark.parametrize("page", all_pages(), ids=str)
def test_each_path_that_a_page_cites_exists(page):
    cited = cited_paths(page) - NOT_IN_THE_REPOSITORY
    if page.name == "docs/contributing.md":
        # Its table of the test suite names folders inside tests/.
        cited = {path for path in cited if f"tests/{path}" not in repository_paths()}

    assert sorted(path for path in cited if not is_in_the_repository(path)) == []


@pytest.mark.parametrize("page", all_pages(), ids=str)
def test_each_module_and_test_that_a_page_names_without_its_full_path_exists(page):
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    missing = [
        name for name in inline_code(page) if re.fullmatch(r"test_\w+", name) and f"def {name}(" not in tests
    ]

    if page.name in PAGES_ABOUT_THE_SOURCE:
        modules = [name for name in inline_code(page) if re.fullmatch(r"[\w/]+\.(py|js|html|css)", name)]
        missing += [
            name
            for name in modules
            if not any(f"/{path}".endswith(f"/{name}") for path in repository_paths())
        ]
    assert missing == []
