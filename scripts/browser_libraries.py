"""Fetches the browser libraries that package-lock.json pins, and copies what the portal serves to static/vendor.

Hatch runs this whenever the package is built or installed from source.
"""

import hashlib
import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_FILES = {
    "htmx.js": "htmx.org/dist/htmx.min.js",
    "idiomorph.js": "idiomorph/dist/idiomorph-ext.min.js",
    "xterm.js": "@xterm/xterm/lib/xterm.js",
    "xterm.css": "@xterm/xterm/css/xterm.css",
    "xterm-fit.js": "@xterm/addon-fit/lib/addon-fit.js",
    "xterm-links.js": "@xterm/addon-web-links/lib/addon-web-links.js",
    "xterm-search.js": "@xterm/addon-search/lib/addon-search.js",
    "xterm-unicode.js": "@xterm/addon-unicode11/lib/addon-unicode11.js",
    "uplot.js": "uplot/dist/uPlot.iife.min.js",
    "uplot.css": "uplot/dist/uPlot.min.css",
    "swagger.js": "swagger-ui-dist/swagger-ui-bundle.js",
    "swagger.css": "swagger-ui-dist/swagger-ui.css",
    "icons.json": "lucide-static/icon-nodes.json",
    "inter.woff2": "@fontsource-variable/inter/files/inter-latin-wght-normal.woff2",
    "inter-ext.woff2": "@fontsource-variable/inter/files/inter-latin-ext-wght-normal.woff2",
    "mono.woff2": "@fontsource-variable/jetbrains-mono/files/jetbrains-mono-latin-wght-normal.woff2",
    # A PDF needs fonts of a fixed weight.
    **{
        f"inter-{script}-{weight}.woff": f"@fontsource/inter/files/inter-{script}-{weight}-normal.woff"
        for script in ("latin", "latin-ext", "vietnamese", "cyrillic", "cyrillic-ext", "greek")
        for weight in (400, 600)
    },
}
_EDITOR = "scripts/codemirror.js"
# Source map comments are removed: the maps are not shipped, and Django's static files storage would require them.
_SOURCE_MAP = re.compile(rb"(?m)(^//|/\*)# sourceMappingURL=[\w.-]+(\*/)?$")


class BrowserLibraries(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        vendor = root / "static/vendor"
        sources = b"".join((root / name).read_bytes() for name in ("package-lock.json", _EDITOR))
        digest = hashlib.sha256(sources + repr(_FILES).encode()).hexdigest()
        if (vendor / ".digest").exists() and (vendor / ".digest").read_text() == digest:
            return

        if not shutil.which("npm"):
            raise SystemExit(
                "Building Sandglass needs npm, to fetch its browser libraries: sudo apt-get install npm"
            )
        subprocess.run(
            ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--silent"], cwd=root, check=True
        )

        shutil.rmtree(vendor, ignore_errors=True)
        vendor.mkdir(parents=True)
        _copy(root / "node_modules", vendor)
        bundled = _bundle_editor(root, vendor)
        _write_licences(root / "node_modules", vendor, [*_FILES.values(), *bundled])
        (vendor / ".digest").write_text(digest)


def _copy(modules: Path, vendor: Path) -> None:
    for name, source in _FILES.items():
        content = (modules / source).read_bytes()
        (vendor / name).write_bytes(content if ".woff" in name else _SOURCE_MAP.sub(b"", content))


def _bundle_editor(root: Path, vendor: Path) -> list[str]:
    """CodeMirror comes only as modules. Returns the files of node_modules that went into the bundle."""
    inputs = root / "node_modules/bundled.json"
    options = [
        "--bundle",
        "--minify",
        "--global-name=CodeMirror",
        "--log-level=warning",
        f"--metafile={inputs}",
    ]
    subprocess.run(
        ["node_modules/.bin/esbuild", _EDITOR, *options, f"--outfile={vendor}/codemirror.js"],
        cwd=root,
        check=True,
    )
    return [name.removeprefix("node_modules/") for name in json.loads(inputs.read_text())["inputs"]]


def _write_licences(modules: Path, vendor: Path, sources: list[str]) -> None:
    packages = dict.fromkeys(
        "/".join(source.split("/")[: 2 if source.startswith("@") else 1]) for source in sources
    )
    texts = [
        f"{name}\n\n{path.read_text()}" for name in packages for path in (modules / name).glob("LICENSE*")
    ]
    (vendor / "LICENSES.txt").write_text("\n\n".join(texts))
