"""Who may use the receiver."""

import hmac
import re

from specmeter.collector.receiver.addresses import TOKEN_VARIABLE
from specmeter.collector.receiver.refusals import Reason, Refusal

# Addresses, and names that no web site can point here: the last two are how containers reach
# their host.
_LOCAL_HOSTS = rb"[\d.]+|\[[\da-f:.]+\]|([\w-]+\.)*localhost\.?|host\.(docker|containers)\.internal"


class Access:
    """The checks on a request's headers, which come before its body is read."""

    def __init__(self, host: str, token: str | None) -> None:
        self._token = token.encode() if token else None
        self._hosts = re.compile(
            rb"(%b|%b)(:\d+)?" % (_LOCAL_HOSTS, re.escape(host.encode())), re.IGNORECASE
        )

    def check_token(self, authorization: bytes) -> None:
        """Refuse a sender without the token, if there is one."""
        if self._token is None:
            return
        scheme, _, shown = authorization.partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(shown.strip(), self._token):
            raise Refusal(
                Reason.UNAUTHENTICATED,
                f"send the header 'Authorization: Bearer TOKEN' with the server's {TOKEN_VARIABLE}",
            )

    def check_not_web_page(self, headers: dict[bytes, bytes]) -> None:
        """Refuse what a page in the user's browser could send. Browsers cannot speak gRPC."""
        if b"origin" in headers:
            raise Refusal(Reason.FORBIDDEN, "requests from web pages are not accepted")
        # A site that points its own name at loopback reads without an Origin (DNS rebinding).
        if self._token is None and not self._hosts.fullmatch(headers.get(b"host", b"localhost")):
            raise Refusal(
                Reason.FORBIDDEN,
                f"address this server as localhost, or set {TOKEN_VARIABLE} to allow other names",
            )
