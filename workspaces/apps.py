"""Connects to django-allauth's signals."""

from importlib import import_module

from common.apps import SubjectsConfig


class WorkspacesConfig(SubjectsConfig):
    default = True
    name = "workspaces"

    def ready(self) -> None:
        import_module("workspaces.login.allauth_adapters")
