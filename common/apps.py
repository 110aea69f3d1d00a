"""The base class of the Django apps that have a folder for each subject."""

from importlib import import_module
from pathlib import Path

from django.apps import AppConfig


class SubjectsConfig(AppConfig):
    """Django loads only the app's own `models`. This class also loads the `models.py` of each subject's folder."""

    default = False

    def import_models(self) -> None:
        super().import_models()
        for file in sorted(Path(self.path).glob("*/models.py")):
            import_module(f"{self.name}.{file.parent.name}.models")
