"""What a preview's proxy reads from a request, and what it changes on the way in and out."""

import uuid

import h11
import pytest

from sandboxes.previews.addresses import Address
from sandboxes.previews.messages import PreviewEditor, PreviewRequest


def request_with(headers, *, method="GET", port=3000):
    address = Address(uuid.uuid4(), port)
    sent = [("Host", "any"), *((name, value.format(own=address.origin)) for name, value in headers.items())]
    return PreviewRequest(h11.Request(method=method, target="/", headers=sent), address, "")


@pytest.mark.parametrize(
    ("method", "headers", "is_foreign"),
    [
        ("GET", {}, False),
        ("POST", {"Sec-Fetch-Site": "same-origin", "Origin": "null"}, False),
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, False),
        ("POST", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}, True),
        ("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe", "Accept": "text/html"}, True),
        # Without HTTPS, a browser sends no Sec-Fetch headers.
        ("GET", {"Referer": "{own}/page"}, False),
        ("GET", {"Referer": "{own}0/page"}, True),
        ("GET", {"Origin": "http://other", "Accept": "text/html"}, True),
        ("POST", {"Origin": "null"}, True),
    ],
)
def test_a_request_that_another_page_has_caused_is_recognised(method, headers, is_foreign):
    assert request_with(headers, method=method).is_from_another_origin == is_foreign


def test_a_server_on_port_80_sees_plain_localhost_and_no_offer_of_http_2():
    sent = {"Origin": "{own}", "Connection": "Upgrade", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}

    headers = request_with(sent, port=80).for_guest(keeps_host=False).headers

    assert dict(headers) == {b"host": b"localhost", b"origin": b"http://localhost"}


@pytest.mark.parametrize(
    ("port", "name", "value", "changed"),
    [
        (80, "Location", "http://localhost/folder/", "{own}/folder/"),
        (3000, "HX-Redirect", "http://127.0.0.1:3000", "{own}"),
        (3000, "Refresh", "0; URL=http://[::1]:3000/next", "0; URL={own}/next"),
        (3000, "Link", "<http://localhost:3000/2>; rel=next", "<{own}/2>; rel=next"),
        (3000, "Set-Cookie", "a=1 ; Domain=example.com", "a=1"),
        (3000, "Location", "http://localhost:30001/", None),
        (80, "Location", "http://localhost.example.com/", None),
        (3000, "Location", "/login?url=http://localhost:3000/", None),
    ],
)
def test_a_response_leads_to_the_preview_and_not_to_the_visitors_own_machine(port, name, value, changed):
    request = request_with({}, port=port)

    head = PreviewEditor(request, is_public=True).head(h11.Response(status_code=200, headers=[(name, value)]))

    assert head.headers[0][1].decode() == (changed or value).format(own=request.origin)
