"""The ASGI application: Django for HTTP, and the WebSocket routes."""

import os

import django
from channels.routing import ProtocolTypeRouter, URLRouter

from common.callers import noticing_hang_ups
from portal.server.handler import Handler
from portal.server.proxies import behind_proxies

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
django.setup(set_prefix=False)

from portal.urls import socket_patterns  # noqa: E402 (Django must be set up first)

application = behind_proxies(
    ProtocolTypeRouter({"http": noticing_hang_ups(Handler()), "websocket": URLRouter(socket_patterns)})
)
