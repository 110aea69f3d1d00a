"""The ASGI application: Django for HTTP, and the WebSocket routes."""

import os

import django
from channels.routing import ProtocolTypeRouter, URLRouter

from common.callers import detect_disconnects
from portal.server.handler import Handler
from portal.server.proxies import behind_proxies

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
django.setup(set_prefix=False)

from portal.urls import socket_patterns  # noqa: E402 (Django must be set up first)

application = behind_proxies(
    ProtocolTypeRouter({"http": detect_disconnects(Handler()), "websocket": URLRouter(socket_patterns)})
)
