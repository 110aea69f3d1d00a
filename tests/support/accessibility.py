"""Checks a page with axe, in both themes, wide and at 390 px."""

import os
from pathlib import Path

AXE = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"

# A violation has the impact of its rule, so the lesser rules would only find what is then left out.
_SERIOUS = """async () => {
    const lesser = axe._audit.rules.filter((rule) => ["minor", "moderate"].includes(rule.impact));
    const rules = Object.fromEntries(lesser.map((rule) => [rule.id, {enabled: false}]));
    const options = {rules, preload: false, selectors: false, resultTypes: ["violations"]};
    return (await axe.run({exclude: [".xterm-screen"]}, options)).violations
        .filter((violation) => ["serious", "critical"].includes(violation.impact))
        .map((violation) => `${violation.id}: ${violation.nodes[0].html}`);
}"""


def assert_accessible(page):
    page.evaluate(AXE.read_text())
    for scheme, width in (("dark", 390), ("light", 1280)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        # A page applies the theme and the width at its next frame.
        page.evaluate("new Promise(requestAnimationFrame)")
        findings = page.evaluate(_SERIOUS)
        assert not findings, (page.url, scheme, findings)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url


def keep_screenshots(page, name):
    """Saves screenshots for a person to review, if SCREENSHOTS names a folder."""
    for scheme in ("dark", "light") if (folder := os.environ.get("SCREENSHOTS")) else ():
        for width in (390, 1280):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            page.screenshot(path=f"{folder}/{scheme}-{width}/{name}.png", full_page=True)
