"""HTTP for hooks, which import the network's modules only in a process that nobody waits for."""

import os
from collections.abc import Callable, Mapping
lazy import contextlib
lazy import ipaddress
lazy import re
lazy import signal
lazy import ssl
lazy import urllib.request
lazy from urllib.parse import urlsplit

DEFAULT_ENDPOINT = "http://127.0.0.1:4318"
TOKEN_VARIABLE = "SPECMETER_TOKEN"
# Claude Code heeds only the second, and hides the first from its hooks.
CERTIFICATE_VARIABLES = ("OTEL_EXPORTER_OTLP_CERTIFICATE", "NODE_EXTRA_CA_CERTS")
_MAX_REPLY_BYTES = 1 << 20
_LIFETIME_SECONDS = 600


def is_loopback(endpoint: str) -> bool:
    """Whether what is sent to the URL `endpoint` stays on this machine."""
    try:
        host = urlsplit(endpoint).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def base(url: str) -> str:
    """`url` without a signal's path or a last slash."""
    return re.sub(r"(/v1/(logs|metrics|traces))?/*$", "", url)


def token_header() -> dict[str, str]:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    return {"Authorization": f"Bearer {token}"} if token else {}


def certificate() -> str | None:
    """The file of the private authority that signed the collector's certificate, if any."""
    return next(filter(None, map(os.environ.get, CERTIFICATE_VARIABLES)), None)


def trust() -> ssl.SSLContext:
    """The system's authorities, or those in `$SSL_CERT_FILE`, and the private one."""
    context = ssl.create_default_context()
    if path := certificate():
        context.load_verify_locations(path)
    return context


def post(url: str, body: bytes, headers: Mapping[str, str], patience: float) -> bytes:
    """Post JSON and return the reply. A redirect is an error: it would lose the body."""
    request = urllib.request.Request(url, body, {"Content-Type": "application/json", **headers})
    if request.type not in ("http", "https"):
        raise ValueError("not an HTTP address")

    class Staying(urllib.request.HTTPRedirectHandler):
        def redirect_request(self, *_: object) -> None:
            return None

    proxies = urllib.request.ProxyHandler({} if is_loopback(url) else None)
    secure = urllib.request.HTTPSHandler(context=trust() if request.type == "https" else None)
    opener = urllib.request.build_opener(proxies, secure, Staying)
    with opener.open(request, timeout=patience) as reply:
        return bytes(reply.read(_MAX_REPLY_BYTES))


def detach(*jobs: Callable[[], object]) -> None:
    """Do `jobs` in turn, in a process of their own. One that fails does not hold up the next."""
    if not jobs or os.fork():
        return
    try:
        signal.alarm(_LIFETIME_SECONDS)  # Unlike a socket's timeout, this ends any wait.
        # The agent reads the hook's output to its end, and may then end the hook's group.
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nowhere, stream)
        for job in jobs:
            with contextlib.suppress(Exception):
                job()
    finally:
        os._exit(0)
