"""Connects to django-allauth's signals."""

from importlib import import_module

from django.apps import AppConfig


class WorkspacesConfig(AppConfig):
    name = "workspaces"

    def ready(self) -> None:
        import_module("workspaces.login.allauth_adapters")
