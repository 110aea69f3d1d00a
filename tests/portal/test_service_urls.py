"""The URLs of Redis, PostgreSQL and the mail server, as operators write them."""

import asyncio
import contextlib
import runpy
import socket
import traceback
from urllib.parse import quote

import psycopg
import pytest
import redis
from celery import Celery
from channels_redis.core import RedisChannelLayer
from django.core.cache.backends.redis import RedisCache
from django.db import connection
from django.db.backends.postgresql.base import DatabaseWrapper

from portal.installation import Problem
from tests.support.external_servers import REDIS_PASSWORD, pgbouncer, redis_server

pytestmark = pytest.mark.filterwarnings("ignore:'portal.settings' found in sys.modules")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as started:
        yield started


@pytest.fixture
def settings_with(monkeypatch):
    def load(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return runpy.run_module("portal.settings")

    return load


def url_of(server, template):
    return template.format(login=f":{quote(REDIS_PASSWORD, safe='')}@", **vars(server))


@contextlib.contextmanager
def broker_client(loaded):
    """The connection to Redis that Celery makes under those settings."""
    app = Celery(set_as_current=False, fixups=[])
    app.config_from_object(loaded, namespace="CELERY")
    with app.connection_for_write() as broker:
        yield broker.channel().client


@pytest.mark.parametrize(
    "template",
    [
        "redis://{login}127.0.0.1:{port}/3",
        "redis://{login}127.0.0.1:{port}?db=3",
        " REDIS://default{login}127.0.0.1:{port}/3/?health_check_interval=10\n",
        "unix://{login}{path}?db=3",
        "rediss://{login}localhost:{tls_port}/3?ssl_ca_certs={certificate}",
        "valkeys://{login}localhost:{tls_port}/3?ssl_ca_certs={certificate}&ssl_cert_reqs=required",
        "rediss://{login}127.0.0.1:{tls_port}/3?ssl_cert_reqs=none",
    ],
)
def test_every_library_reaches_the_same_redis_database(server, settings_with, template):
    loaded = settings_with(REDIS_URL=url_of(server, template))
    third = redis.Redis("127.0.0.1", server.port, db=3, password=REDIS_PASSWORD)
    third.flushall()

    async def join_a_group():
        layer = RedisChannelLayer(**loaded["CHANNEL_LAYERS"]["default"]["CONFIG"])
        await layer.group_add("channels", "member")
        await layer.close_pools()

    with broker_client(loaded) as client:
        client.set("celery", 1)
    RedisCache(loaded["CACHES"]["default"]["LOCATION"], loaded["CACHES"]["default"]).set("cache", 1)
    asyncio.run(join_a_group())

    assert sorted(third.keys()) == [b":1:cache", b"asgi:group:channels", b"celery"]


@pytest.mark.parametrize(
    "template",
    [
        "rediss://{login}localhost:{tls_port}",
        "rediss://{login}127.0.0.1:{tls_port}?ssl_ca_certs={certificate}",
    ],
    ids=["unknown signer", "another name"],
)
def test_celery_refuses_a_certificate_that_does_not_verify(server, settings_with, template):
    loaded = settings_with(REDIS_URL=url_of(server, template))

    with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"), broker_client(loaded) as client:
        client.ping()


def test_celery_gives_up_on_a_redis_that_has_gone_silent(server, settings_with):
    with broker_client(settings_with(REDIS_URL=url_of(server, "redis://{login}127.0.0.1:{port}"))) as client:
        link = client.connection_pool.get_connection()._sock

        assert link.gettimeout() == 10
        assert link.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT) == 30_000


def test_a_connection_to_postgresql_has_timeouts_unless_its_url_has_others(database, settings, settings_with):
    with pgbouncer(settings.INSTALLATION.sockets) as port:
        url = f"postgres://sandglass@127.0.0.1:{port}/{connection.settings_dict['NAME']}?keepalives_idle=7"
        config = connection.settings_dict | settings_with(DATABASE_URL=url)["DATABASES"]["default"]

        with (
            psycopg.connect(**DatabaseWrapper(config).get_connection_params()) as opened,
            socket.fromfd(opened.fileno(), socket.AF_INET, socket.SOCK_STREAM) as link,
        ):
            assert opened.info.get_parameters().get("connect_timeout") == "10"
            assert link.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT) == 30_000
            assert link.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 7


@pytest.mark.parametrize(
    "password", ["hunter/two", "hunter#two", "hunter?two", "25/hunter", "25?hunter=", "[hunter]"]
)
@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("SANDGLASS_EMAIL_URL", "smtps://me:{}@mail.test"),
        ("DATABASE_URL", "postgres://me:{}@db.test/sandglass"),
        ("REDIS_URL", "redis://:{}@cache.test:6379/0"),
        ("SANDGLASS_PUBLIC_URL", "https://me:{}@portal.test"),
    ],
)
def test_a_password_that_breaks_its_url_is_refused_and_not_repeated(settings_with, name, template, password):
    with pytest.raises(Problem, match=name) as refused:
        settings_with(**{name: template.format(password)})

    assert "hunter" not in "".join(traceback.format_exception(refused.value))


@pytest.mark.parametrize(
    ("name", "url", "cause"),
    [
        ("SANDGLASS_EMAIL_URL", "me:hunter@mail.test", "must begin with"),
        ("SANDGLASS_EMAIL_URL", "smtp://me:hunter@", "must name a server"),
        ("DATABASE_URL", "mysql://me:hunter@db.test/sandglass", "must begin with"),
        ("DATABASE_URL", "postgres://me:hunter@db.test", "must name a database"),
        ("REDIS_URL", "redis://:hunter@cache.test/main", "number of a database"),
        ("REDIS_URL", "redis://:hunter@cache.test?ssl_cert_reqs=required", "need rediss://"),
        ("REDIS_URL", "rediss://:hunter@cache.test?ssl_cert_reqs=CERT_REQUIRED", "unknown or not valid"),
        ("REDIS_URL", "unix://:hunter@/redis.sock?virtual_host=3", "unknown or not valid"),
        ("REDIS_URL", "redis+socket://:hunter@/redis.sock", "must begin with redis://, rediss://, unix://"),
    ],
)
def test_another_mistake_in_a_url_is_named(settings_with, name, url, cause):
    with pytest.raises(Problem, match=cause) as refused:
        settings_with(**{name: url})

    assert "hunter" not in str(refused.value)


def test_an_escaped_password_and_an_address_as_the_user_are_read_whole(settings_with):
    loaded = settings_with(
        SANDGLASS_EMAIL_URL="smtp+tls://me@example.com:a%2Fb%23c%3F@mail.test/",
        DATABASE_URL="postgresql://db.test/sandglass?user=me@example.com",
    )

    login = [loaded[f"EMAIL_{part}"] for part in ("HOST_USER", "HOST_PASSWORD", "HOST", "PORT")]
    assert login == ["me@example.com", "a/b#c?", "mail.test", 587]
    assert loaded["DATABASES"]["default"]["OPTIONS"]["user"] == "me@example.com"
