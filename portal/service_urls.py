"""Turns the URLs of PostgreSQL, Redis and the mail server into what each library takes.

They hold passwords, so no message here repeats any part of one.
"""

import socket
from typing import Any
from urllib.parse import SplitResult, quote, urlsplit

import dj_database_url
import redis

from portal import environment
from portal.installation import Problem

CONNECT_SECONDS = 10
# A server that acknowledges nothing for this long is taken to be gone.
SILENCE_SECONDS = 30

_POSTGRES_TIMEOUTS = {
    "connect_timeout": CONNECT_SECONDS,
    "keepalives_idle": SILENCE_SECONDS // 3,
    "keepalives_interval": SILENCE_SECONDS // 6,
    "tcp_user_timeout": SILENCE_SECONDS * 1000,
}
_REDIS_KEEPALIVE = {
    socket.TCP_KEEPIDLE: SILENCE_SECONDS // 3,
    socket.TCP_KEEPINTVL: SILENCE_SECONDS // 6,
    socket.TCP_USER_TIMEOUT: SILENCE_SECONDS * 1000,
}
REDIS_TIMEOUTS = {"socket_connect_timeout": CONNECT_SECONDS, "socket_timeout": CONNECT_SECONDS}

_POSTGRES_SCHEMES = ("postgresql", "postgres")
# Each scheme that is accepted, and redis-py's name for it.
_REDIS_SCHEMES = {
    "redis": "redis",
    "rediss": "rediss",
    "unix": "unix",
    "valkey": "redis",
    "valkeys": "rediss",
}
_MAIL_PORTS = {"smtp": 25, "smtp+tls": 587, "smtps": 465}


def database(name: str, default: str = "") -> dict[str, Any]:
    """An entry of Django's `DATABASES`. The URL's own timeouts win."""
    parts = _split(name, default, _POSTGRES_SCHEMES)
    config: dict[str, Any] = dict(dj_database_url.parse(_join(parts)))
    config["OPTIONS"] = _POSTGRES_TIMEOUTS | config.get("OPTIONS", {})
    if not (config["NAME"] or "service" in config["OPTIONS"]):
        raise Problem(f"{name} must name a database, like postgresql://user:password@host/sandglass.")
    return config


def redis_url(name: str, default: str = "") -> str:
    """Returns the checked URL, with a scheme that redis-py knows."""
    parts = _split(name, default, tuple(_REDIS_SCHEMES))
    scheme, number = _REDIS_SCHEMES[parts.scheme], parts.path.strip("/")
    if scheme != "unix" and number and not number.isdecimal():
        raise Problem(f"{name} must end in the number of a database, like redis://host:6379/0, or in none.")

    url = _join(parts._replace(scheme=scheme))
    try:
        # This checks the options, and does not connect.
        redis.ConnectionPool.from_url(url).make_connection()
    except (TypeError, ValueError, redis.RedisError):
        raise Problem(
            f"{name} has an option after its ? that is unknown or not valid. Those for TLS need rediss://."
        ) from None
    return url


def celery_broker(url: str) -> tuple[str, dict[str, Any] | None, dict[str, Any]]:
    """The URL, TLS options and transport options that take Celery where redis-py goes with `url`.

    Given the same URL, Celery would verify no certificate, and would misread several of its parts.
    """
    given = redis.ConnectionPool.from_url(url).connection_kwargs
    user, password = (quote(given.get(part, ""), safe="") for part in ("username", "password"))
    login, number = f"{user}:{password}@" if user or password else "", given.get("db", 0)
    transport = {name: given.get(name, seconds) for name, seconds in REDIS_TIMEOUTS.items()}

    parts = urlsplit(url)
    if parts.scheme == "unix":
        return f"redis+socket://{login}{quote(given['path'])}?virtual_host={number}", None, transport

    tls = None
    if parts.scheme == "rediss":
        checks = {"ssl_cert_reqs": "required", "ssl_check_hostname": given.get("ssl_cert_reqs") != "none"}
        tls = checks | {name: value for name, value in given.items() if name.startswith("ssl_")}
    keepalive = {"socket_keepalive": True, "socket_keepalive_options": _REDIS_KEEPALIVE}
    return f"redis://{login}{parts.netloc.rpartition('@')[2]}/{number}", tls, transport | keepalive


def mail_server(name: str) -> tuple[SplitResult, int]:
    """The parts of its URL, which are empty without one, and its port."""
    if not environment.text(name):
        return urlsplit(""), _MAIL_PORTS["smtp"]

    parts = _split(name, "", tuple(_MAIL_PORTS))
    if not parts.hostname:
        raise Problem(f"{name} must name a server, like smtps://user:password@host.")
    return parts, parts.port or _MAIL_PORTS[parts.scheme]


def _split(name: str, default: str, schemes: tuple[str, ...]) -> SplitResult:
    url = environment.text(name, default)
    if url.partition("://")[0].lower() not in schemes:
        *others, last = (f"{scheme}://" for scheme in schemes)
        raise Problem(f"{name} must begin with {', '.join(others)} or {last}.")

    try:
        parts = urlsplit(url)
        if parts.port != 0 and not _has_cut_password(parts):
            return parts
    except ValueError:
        pass
    raise Problem(
        f"{name} cannot be read. Check its port. In its user and password, write / as %2F, # as %23, ? as %3F, "
        "[ as %5B and ] as %5D."
    )


def _has_cut_password(parts: SplitResult) -> bool:
    """A bare / ? or # in a password ends the host early, and leaves the real host's @ further on."""
    option_names = "".join(option.partition("=")[0] for option in parts.query.split("&"))
    further_on = parts.fragment + option_names + (parts.path or parts.query)
    return bool(parts.netloc) and "@" in further_on


def _join(parts: SplitResult) -> str:
    """`geturl` would drop the two slashes before the path of a socket."""
    return f"{parts.scheme}://{parts.netloc}{parts.path}" + (f"?{parts.query}" if parts.query else "")
