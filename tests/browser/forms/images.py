"""Recipes for the forms of the Images pages."""

from tests.browser.forms.recipe import Recipe, audited
from tests.support.images import OciImage
from tests.support.registry import PASSWORD, USERNAME


def a_registry(registry):
    return {"host": registry.host}


def choose_an_archive(page, blanks):
    archive = {"name": "app.tar", "mimeType": "application/x-tar", "buffer": OciImage({"a": "b"}).archive()}
    page.get_by_label("File").set_input_files(archive)


RECIPES = [
    Recipe(
        "new-registry",
        "/w/main/registries/",
        good={"Address": "{host}", "User name": USERNAME, "Password": PASSWORD},
        bad={"User name": "wrong"},
        effects=audited("registry.add"),
        prepare=a_registry,
    ),
    Recipe(
        "pull-image",
        "/w/main/images/",
        good={"Image": "{host}/absent:1"},
        bad={"Image": "not an image"},
        effects=audited("image.request"),
        prepare=a_registry,
    ),
    Recipe(
        "build-image",
        "/w/main/build-image/",
        good={"Name": "twice", "Dockerfile": "FROM scratch\nENV A=b"},
        bad={"Dockerfile": "FROM scratch\nFETCH it"},
        effects=audited("image.request"),
    ),
    Recipe(
        "import-image",
        "/w/main/import-image/",
        good={"Name": "twice"},
        bad={"Name": "not a name"},
        effects=audited("image.request"),
        reach=choose_an_archive,
    ),
]
