"""What all connections of one proxy share."""

import ssl
import tempfile

from hypervisor.egress.dialing import Dialer
from hypervisor.egress.routes import ProxySettings
from hypervisor.egress.uses import UseWriter
from hypervisor.network.blocked_connections import BlockedConnections


class ProxyState:
    def __init__(self, dialer: Dialer, uses: UseWriter) -> None:
        self.dialer, self.uses = dialer, uses
        self.settings = ProxySettings()
        self.blocked = BlockedConnections()
        # This has the certificate that the guest is shown.
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)

    def configure(self, settings: ProxySettings) -> None:
        if settings.secrets and settings.secrets.certificate:
            self.tls = _server_context(settings.secrets.certificate)
        settings.secrets = settings.secrets or self.settings.secrets
        self.settings = settings


def _server_context(certificate: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.set_alpn_protocols(["http/1.1"])
    # The process's only file system is in memory.
    with tempfile.NamedTemporaryFile("w", dir="/") as file:
        file.write(certificate)
        file.flush()
        context.load_cert_chain(file.name)
    return context
