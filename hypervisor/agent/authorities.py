"""Makes a guest's programs trust further certificate authorities. A broken or missing file never prevents a start."""

import contextlib
import os

from .accounts import read_text
from .defaults import DEFAULTS
from .identity import replace_file
from .layout import AUTHORITIES, FOLDER, RUNTIME

# Node, and Python's libraries, each bring their own list of authorities.
CERTIFICATE_VARIABLES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")

_DEBIAN_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
_SYSTEM_BUNDLES = (
    _DEBIAN_BUNDLE,
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_OWN_BUNDLE = f"{FOLDER}/ca-certificates.crt"
# A system makes its bundle anew from this folder, or from the second on Fedora and its relatives.
_ANCHORS, _FEDORA_ANCHORS = "/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors"
# These programs read the system's bundle, unless they came from elsewhere, as from conda.
_OF_TOOLS = ("CURL_CA_BUNDLE", "GIT_SSL_CAINFO")
# An image may have set these too.
_OTHERS = ("AWS_CA_BUNDLE", "NIX_SSL_CERT_FILE", "NPM_CONFIG_CAFILE", "PIP_CERT", "npm_config_cafile")


def trust_authorities_of_host() -> None:
    """A company's package mirrors are often signed by its own authority, which the default image has already."""
    if DEFAULTS.is_default_image:
        DEFAULTS.certificate_variables = dict.fromkeys(CERTIFICATE_VARIABLES, _DEBIAN_BUNDLE)
    elif own := [entry.path for entry in os.scandir(f"{RUNTIME}{_ANCHORS}")]:
        usual = next(filter(None, map(read_text, (*_SYSTEM_BUNDLES, AUTHORITIES))), "")
        replace_file(_OWN_BUNDLE, "\n".join([usual, *map(read_text, own)]))
        DEFAULTS.certificate_variables = dict.fromkeys(CERTIFICATE_VARIABLES, _OWN_BUNDLE)


def trust(authority: str) -> None:
    """Adds the authority of the egress proxy to the system's bundle, where `sudo` and services find it too."""
    for folder in (_ANCHORS, *filter(os.path.isdir, [_FEDORA_ANCHORS])):
        _add(f"{folder}/sandglass.crt", authority, to="")

    named = (DEFAULTS.variables.get(name, "") for name in (*CERTIFICATE_VARIABLES, *_OF_TOOLS, *_OTHERS))
    bundles = [path for path in (_OWN_BUNDLE, *_SYSTEM_BUNDLES, *named) if path and _extend(path, authority)]
    if not (chosen := next((path for path in bundles if path in (_OWN_BUNDLE, *_SYSTEM_BUNDLES)), None)):
        # The image has no bundle, or its disk is full.
        usual = next(filter(None, map(read_text, (*_SYSTEM_BUNDLES, AUTHORITIES))), "")
        _add(chosen := _OWN_BUNDLE, authority, to=usual)
    DEFAULTS.certificate_variables = dict.fromkeys((*CERTIFICATE_VARIABLES, *_OF_TOOLS), chosen)


def _extend(path: str, authority: str) -> bool:
    """Returns whether there is such a bundle, which now has the authority."""
    return bool(text := read_text(path)) and (authority in text or _add(path, authority, to=text))


def _add(path: str, authority: str, *, to: str) -> bool:
    with contextlib.suppress(OSError):
        if read_text(path) != (text := f"{to}\n{authority}".lstrip()):
            replace_file(path, text)
        return True
    return False
