"""Who may use the receiver."""

import hmac
import re

from specmeter.collector.receiver.addresses import READ_TOKEN_VARIABLE, TOKEN_VARIABLE, Tokens
from specmeter.collector.receiver.refusals import Reason, Refusal

# Addresses, and names that no web site can point here: the last two are how containers reach
# their host.
_LOCAL_HOSTS = rb"[\d.]+|\[[\da-f:.]+\]|([\w-]+\.)*localhost\.?|host\.(docker|containers)\.internal"


class Access:
    """The checks on a request's headers, which come before its body is read."""

    def __init__(self, host: str, tokens: Tokens) -> None:
        self._send, self._read = tokens.send.encode(), tokens.read.encode()
        self._hosts = re.compile(
            rb"(%b|%b)(:\d+)?" % (_LOCAL_HOSTS, re.escape(host.encode())), re.IGNORECASE
        )

    def check_token(self, authorization: bytes) -> None:
        """Refuse a sender without a token, if senders need one."""
        if self._send and not (_shows(authorization, self._send) or self.may_read(authorization)):
            raise Refusal(
                Reason.UNAUTHENTICATED,
                f"send the header 'Authorization: Bearer TOKEN' with the server's {TOKEN_VARIABLE}",
            )

    def may_read(self, authorization: bytes) -> bool:
        """Whether spend may be told. The address proves nothing: a proxy's is loopback too."""
        return _shows(authorization, self._read) if self._read else not self._send

    def check_reader(self, authorization: bytes) -> None:
        if not self.may_read(authorization):
            is_sender = self._send and _shows(authorization, self._send)
            raise Refusal(
                Reason.FORBIDDEN if is_sender else Reason.UNAUTHENTICATED,
                f"this tells of spend, so it needs the server's {READ_TOKEN_VARIABLE}",
            )

    def check_not_web_page(self, headers: dict[bytes, bytes]) -> None:
        """Refuse what a page in the user's browser could send. Browsers cannot speak gRPC."""
        # An image or a script is fetched without an Origin. A typed address is "none".
        if b"origin" in headers or headers.get(b"sec-fetch-site", b"none") != b"none":
            raise Refusal(Reason.FORBIDDEN, "requests from web pages are not accepted")
        # A site that points its own name at loopback reads without an Origin (DNS rebinding).
        if not self._send and not self._hosts.fullmatch(headers.get(b"host", b"localhost")):
            raise Refusal(
                Reason.FORBIDDEN,
                f"address this server as localhost, or set {TOKEN_VARIABLE} to allow other names",
            )


def _shows(authorization: bytes, token: bytes) -> bool:
    scheme, _, shown = authorization.partition(b" ")
    return scheme.lower() == b"bearer" and hmac.compare_digest(shown.strip(), token)
