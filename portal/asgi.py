"""The ASGI application: Django for HTTP, and the WebSocket routes."""

import os

from channels.routing import ProtocolTypeRouter, URLRouter
from django.core.asgi import get_asgi_application

from portal.proxies import behind_proxies

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
_http = get_asgi_application()

from portal.urls import socket_patterns  # noqa: E402 (Django must be set up first)

application = behind_proxies(ProtocolTypeRouter({"http": _http, "websocket": URLRouter(socket_patterns)}))
