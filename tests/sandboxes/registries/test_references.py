"""References and registries' addresses, as people write them."""

import pytest

from common.errors import ApiError
from sandboxes.registries.references import clean_host, parse_reference

DIGEST = "sha256:" + "a" * 64


@pytest.mark.parametrize(
    ("text", "full"),
    [
        ("python", "docker.io/library/python:latest"),
        (" docker pull python:3.13-slim\n", "docker.io/library/python:3.13-slim"),
        ("index.docker.io/acme/api", "docker.io/acme/api:latest"),
        ("https://GHCR.io:443/acme/a__b/c:V1", "ghcr.io/acme/a__b/c:V1"),
        ("localhost/app", "localhost/app:latest"),
        (f"docker://registry:5000/app:1@{DIGEST}", f"registry:5000/app:1@{DIGEST}"),
    ],
)
def test_a_reference_means_what_it_does_to_docker(text, full):
    assert str(parse_reference(text)) == full


@pytest.mark.parametrize(
    "text", ["", "Python", "a:", "a/../b", "a?b", "a@sha256:12", "me:hunter2@host.test/a"]
)
def test_anything_else_is_refused_without_showing_a_password(text):
    with pytest.raises(ApiError, match="is not an image's reference") as raised:
        parse_reference(text)

    assert "hunter2" not in raised.value.message


def test_docker_hub_has_one_address():
    assert clean_host("https://index.docker.io/v1/") == "docker.io"
