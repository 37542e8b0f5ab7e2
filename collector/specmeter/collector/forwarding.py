"""Sending requests to another collector by OTLP/HTTP."""

import gzip
import time
from collections.abc import Iterable

import httpx2
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from specmeter.collector.receiver import addresses
from specmeter.instrumentation import posting
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.inbox import Request

PAUSES_SECONDS = (0.5, 1.0, 2.0, 4.0, 8.0)
_LONGEST_PAUSE_SECONDS = 60
_TEMPORARY = (429, 502, 503, 504)
_PROTOBUF = "application/x-protobuf"


class Collector:
    """The collector at a base URL. `$SPECMETER_TOKEN`, if set, goes along as a bearer token."""

    def __init__(self, url: str) -> None:
        try:
            parsed = httpx2.URL(addresses.base_url(url, "--to"))
        except httpx2.InvalidURL as error:
            raise SpecmeterError(f"--to takes a plain URL: {error}") from error
        self.url = str(parsed)
        try:
            self._trust = posting.trust() if parsed.scheme == "https" else None
        except OSError as error:
            raise SpecmeterError(f"Cannot trust {posting.certificate()}: {error}") from error
        self.rejections: set[str] = set()
        self._headers = {"Content-Type": _PROTOBUF, "Content-Encoding": "gzip"}
        self._headers |= addresses.authorization()

    def send(self, requests: Iterable[Request]) -> None:
        """Return once the collector has acknowledged every request."""
        with httpx2.Client(
            headers=self._headers,
            timeout=httpx2.Timeout(60, connect=10),
            verify=self._trust or True,
            # A proxy would see the token, and its loopback is another machine's.
            trust_env=not posting.is_loopback(self.url),
        ) as client:
            for request in requests:
                self._send(client, request)

    def _send(self, client: httpx2.Client, request: Request) -> None:
        body = gzip.compress(request.body, compresslevel=3)
        for pause in (*PAUSES_SECONDS, None):
            try:
                response = client.post(f"{self.url}/v1/{request.signal}", content=body)
            except httpx2.RequestError as error:
                problem, asked = f"could not be reached ({error})", ""
                if "CERTIFICATE_VERIFY_FAILED" in problem:
                    problem += f": name its authority's file in ${posting.CERTIFICATE_VARIABLES[0]}"
                    break
            else:
                if response.is_success:
                    self._acknowledge(response)
                    return
                problem = f"answered {response.status_code} {response.reason_phrase}"
                asked = response.headers.get("Retry-After", "")
                if response.status_code in (401, 403):
                    problem += ": set $SPECMETER_TOKEN to its token"
                if response.status_code not in _TEMPORARY:
                    break
            if pause is not None:
                time.sleep(min(int(asked), _LONGEST_PAUSE_SECONDS) if asked.isdecimal() else pause)
        raise SpecmeterError(f"{self.url} {problem}. The next import carries on from here.")

    def _acknowledge(self, response: httpx2.Response) -> None:
        # A login page or the dashboard answers 200 as well, and stores nothing.
        stranger = SpecmeterError(f"{self.url} answered, but not as an OTLP/HTTP collector does.")
        if response.content and not response.headers.get("Content-Type", "").startswith(_PROTOBUF):
            raise stranger
        try:
            # The answers for all three signals have the same fields.
            partial = ExportLogsServiceResponse.FromString(response.content).partial_success
        except DecodeError as error:
            raise stranger from error
        if partial.rejected_log_records:
            self.rejections.add(partial.error_message or "no reason given")
