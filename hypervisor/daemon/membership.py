"""Joins a portal on another machine, and stores the credentials by which the host admits that portal.

The join token is never sent. Each side signs its message with the token, and neither message is secret, so
joining is safe even over plain HTTP.
"""

import hashlib
import hmac
import socket
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import httpx
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hypervisor.protocol.errors import HostError
from hypervisor.protocol.joining import JoinRequest, JoinResponse, Signed
from hypervisor.protocol.messages import VERSION
from hypervisor.system.records import read_record, replace_file, write_record

FORMAT = 1


@dataclass(frozen=True)
class Membership:
    directory: Path

    @property
    def record_path(self) -> Path:
        return self.directory / "membership.json"

    @property
    def key_path(self) -> Path:
        return self.directory / "tls.pem"

    def join(self, url: str, token: str, *, address: str | None, port: int) -> JoinResponse:
        key, certificate = _new_identity()
        try:
            portal = httpx.URL(url.strip().rstrip("/"))
            join_request = JoinRequest(
                version=VERSION,
                address=address or _address_toward(portal),
                port=port,
                certificate=certificate,
            )
            response = httpx.post(
                f"{portal}/api/v1/hosts/join",
                json=Signed.of(join_request, token).model_dump(),
                verify=ssl.create_default_context(),
                timeout=30,
            )
            answer = response.json()
            if response.is_error:
                raise HostError(f"The portal refused this host. {answer['message']}")
            join_response = JoinResponse.model_validate_json(Signed(**answer).open(token))
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, LookupError, TypeError) as error:
            raise HostError(f"This host could not join {url}: {error}. Check both addresses.") from None

        replace_file(self.key_path, key + certificate.encode())
        write_record(self.record_path, {"format": FORMAT, "port": port, **join_response.model_dump()})
        return join_response

    def record(self) -> dict[str, object] | None:
        return read_record(self.record_path, newest_format=FORMAT)

    def leave(self) -> None:
        self.record_path.unlink(missing_ok=True)
        self.key_path.unlink(missing_ok=True)

    def tls(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.load_cert_chain(self.key_path)
        return context

    def admits(self, secret: str) -> bool:
        record, digest = self.record(), hashlib.sha256(secret.encode(errors="replace")).hexdigest()
        return record is not None and hmac.compare_digest(digest, str(record["secret_digest"]))


def _address_toward(portal: httpx.URL) -> str:
    """Returns this machine's address on the route to the portal. Connecting a UDP socket sends no packet."""
    family, *_, where = socket.getaddrinfo(portal.host, 443, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(where)
        return str(probe.getsockname()[0])


def _new_identity() -> tuple[bytes, str]:
    """Returns a key and the certificate that the portal pins. It is valid at any date, as a host's clock may be off."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Sandglass host")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime(2000, 1, 1, tzinfo=UTC).replace(tzinfo=None),
        not_valid_after=datetime(9999, 1, 1, tzinfo=UTC).replace(tzinfo=None),
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private, certificate.public_bytes(pem).decode()
