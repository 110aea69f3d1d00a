"""The certificates with which an egress proxy opens a guest's TLS. Their authority's key never leaves the portal."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

AUTHORITY_DAYS = 30 * 365
# Each run gets a new certificate, and no sandbox lives this long.
CERTIFICATE_DAYS = 90

_USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement"),
    *("key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)


class Authority(NamedTuple):
    """Both are in PEM."""

    certificate: str
    key: str


def new_authority(title: str) -> Authority:
    key, name = ec.generate_private_key(ec.SECP256R1()), _name(title)
    builder = _builder(name, key, AUTHORITY_DAYS, use="key_cert_sign").add_extension(
        x509.BasicConstraints(ca=True, path_length=0), critical=True
    )
    return Authority(_signed(builder, name, key), _pem_of(key))


def issue_certificate(authority: Authority, names: Iterable[str]) -> str:
    """Returns a new key, followed by its certificate."""
    signer = serialization.load_pem_private_key(authority.key.encode(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    builder = (
        _builder(_name("Sandglass egress proxy"), key, CERTIFICATE_DAYS, use="digital_signature")
        .add_extension(x509.SubjectAlternativeName(list(map(x509.DNSName, names))), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    issuer = x509.load_pem_x509_certificate(authority.certificate.encode()).subject
    return _pem_of(key) + _signed(builder, issuer, signer)


def _builder(
    name: x509.Name, key: ec.EllipticCurvePrivateKey, days: int, *, use: str
) -> x509.CertificateBuilder:
    """Has what Python's strict checks ask for. A guest's clock may be a little behind."""
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=7))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.KeyUsage(**{each: each == use for each in _USES}), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _signed(builder: x509.CertificateBuilder, issuer: x509.Name, key: ec.EllipticCurvePrivateKey) -> str:
    identifier = x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())
    certificate = (
        builder.issuer_name(issuer).add_extension(identifier, critical=False).sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _name(title: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, title)])


def _pem_of(key: ec.EllipticCurvePrivateKey) -> str:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()
