"""The base of the Django apps whose folders are subjects."""

from importlib import import_module
from pathlib import Path

from django.apps import AppConfig


class SubjectsConfig(AppConfig):
    """Django loads only the app's own `models`. This also loads the `models.py` of each subject."""

    default = False

    def import_models(self) -> None:
        super().import_models()
        for file in sorted(Path(self.path).glob("*/models.py")):
            import_module(f"{self.name}.{file.parent.name}.models")
