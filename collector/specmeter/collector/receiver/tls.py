"""The certificate that both transports show."""

import ssl
from pathlib import Path
from typing import NamedTuple

from specmeter.warehouse.errors import SpecmeterError


class Identity(NamedTuple):
    """Two PEM files: a certificate followed by its chain, and its key."""

    certificate: Path
    key: Path

    def check(self) -> None:
        """Fail with the cause if the pair cannot be served."""
        try:
            # Without a password, OpenSSL would ask for one at the terminal.
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*self, password="")
        except OSError as error:
            raise SpecmeterError(
                f"Cannot serve TLS with {self.certificate} and {self.key}: {error.strerror}. "
                "They must be a PEM certificate and its own key, without a passphrase."
            ) from error
