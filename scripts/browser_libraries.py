"""Fetches the browser libraries that package-lock.json pins, and copies what the portal serves to static/vendor.

Hatch runs this whenever the package is built or installed from source.
"""

import hashlib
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
# Source map comments are removed: the maps are not shipped, and Django's static files storage would require them.
_SOURCE_MAP = re.compile(rb"(?m)(^//|/\*)# sourceMappingURL=[\w.-]+(\*/)?$")


class BrowserLibraries(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        vendor = root / "static/vendor"
        digest = hashlib.sha256((root / "package-lock.json").read_bytes() + repr(_FILES).encode()).hexdigest()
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
        (vendor / ".digest").write_text(digest)


def _copy(modules: Path, vendor: Path) -> None:
    licences = {}
    for name, source in _FILES.items():
        content = (modules / source).read_bytes()
        (vendor / name).write_bytes(content if ".woff" in name else _SOURCE_MAP.sub(b"", content))

        package = "/".join(source.split("/")[: 2 if source.startswith("@") else 1])
        for path in (modules / package).glob("LICENSE*"):
            licences[package] = path.read_text()

    (vendor / "LICENSES.txt").write_text("\n\n".join(f"{name}\n\n{text}" for name, text in licences.items()))
