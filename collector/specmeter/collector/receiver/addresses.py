"""Where collectors listen and are reached, and the tokens that guard them."""

import errno
import ipaddress
import os
import re
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

from specmeter.instrumentation import posting
from specmeter.instrumentation.posting import TOKEN_VARIABLE as TOKEN_VARIABLE
from specmeter.warehouse.errors import SpecmeterError

READ_TOKEN_VARIABLE = "SPECMETER_READ_TOKEN"
WILDCARDS = ("0.0.0.0", "::")


class Tokens(NamedTuple):
    """One that may only send, and one that may also read spend. Empty is not set."""

    send: str
    read: str


def tokens_for(host: str) -> Tokens:
    """The tokens in the environment. Beyond loopback, senders have to show one."""
    send, read = map(_token, (TOKEN_VARIABLE, READ_TOKEN_VARIABLE))
    if send and send == read:
        raise SpecmeterError(f"${READ_TOKEN_VARIABLE} must differ from ${TOKEN_VARIABLE}.")
    if not send and not all(ipaddress.ip_address(each).is_loopback for each in resolve(host)):
        raise SpecmeterError(
            f"Listening on {host} lets other machines in, so it needs a token. Set one first: "
            f"export {TOKEN_VARIABLE}=$(openssl rand -hex 32)"
        )
    return Tokens(send, read)


def authorization() -> dict[str, str]:
    """The header that carries the user's token, if there is one."""
    return posting.token_header() if _token(TOKEN_VARIABLE) else {}


def base_url(endpoint: str, option: str = "--endpoint") -> str:
    """`endpoint` as the base of a collector's OTLP/HTTP paths. Errors never quote it."""
    try:
        url = urlsplit(endpoint)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or not re.fullmatch(r"\w+://[\w.:@\[\]-]+(/[\w.:/%~@-]*)?", endpoint):
        raise SpecmeterError(f"{option} takes a plain URL such as {posting.DEFAULT_ENDPOINT}.")
    if "@" in url.netloc:
        raise SpecmeterError(f"Leave credentials out of {option}; set ${TOKEN_VARIABLE}.")
    return posting.base(endpoint)


def _token(variable: str) -> str:
    """The token in an environment variable. Empty is not set."""
    text = os.environ.get(variable, "").strip()
    if not (text.isascii() and text.isprintable()):
        raise SpecmeterError(f"${variable} travels in a header: use printable ASCII only.")
    return text


def resolve(host: str) -> list[str]:
    """The addresses to listen on for `host`."""
    if host == "localhost":
        # Whatever the hosts file says: some exporters try only one of the two.
        return ["127.0.0.1", "::1"] if _has_ipv6() else ["127.0.0.1"]
    if host in WILDCARDS:
        # gRPC takes either wildcard to mean both families, so HTTP does the same.
        return ["::"] if _has_ipv6() else ["0.0.0.0"]
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise SpecmeterError(f"Cannot find the host {host!r}: {error}") from error
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def listen(host: str, port: int, option: str) -> list[socket.socket]:
    """A socket for each address of `host`, all on one port. `option` is what sets that port."""
    sockets: list[socket.socket] = []
    for address in resolve(host):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        try:
            sockets.append(
                socket.create_server((address, port), family=family, dualstack_ipv6=address == "::")
            )
        except OSError as error:
            for opened in sockets:
                opened.close()
            if error.errno == errno.EADDRINUSE:
                raise SpecmeterError(
                    f"Port {port} is already in use on {address}. Stop the program that has it "
                    f"(`lsof -i :{port}` names it), or choose another port with {option}."
                ) from error
            cause = os.strerror(error.errno or 0)
            raise SpecmeterError(f"Cannot listen on {authority(address, port)}: {cause}") from error
        port = sockets[0].getsockname()[1]
    return sockets


def authority(host: str, port: int) -> str:
    """`host` and `port` as a URL spells them."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _has_ipv6() -> bool:
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True
