"""The HTTP client that litellm is given for a bulk job. It shows what litellm sends, and can hand
it a reply that has come already."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx

from loopjudge.judge.llm.faults import KEY_REFUSED

Outcome = httpx.Response | httpx.HTTPError

_KEY_HEADERS = ("authorization", "api-key")


@dataclass
class Exchange:
    ready: Outcome | None
    """Stands in for litellm's first request, which is then not sent."""
    last: httpx.Response | None = None
    """The latest response that litellm got."""


class Session(httpx.Client):
    """Thread-safe. Each request under way has a client of its own, since one httpx pool slows down
    with every connection that it holds."""

    def __init__(self) -> None:
        from litellm.llms.custom_httpx.accept_encoding import ACCEPT_ENCODING_HEADER
        from litellm.llms.custom_httpx.http_handler import get_ssl_configuration

        super().__init__(headers=ACCEPT_ENCODING_HEADER, transport=httpx.BaseTransport())
        self._tls = get_ssl_configuration
        self._idle: deque[httpx.Client] = deque()
        self._thread = threading.local()

    def fetch(self, request: httpx.Request, auth: Any = None) -> httpx.Response:
        try:
            client = self._idle.pop()
        except IndexError:
            client = httpx.Client(verify=self._tls(), follow_redirects=True)
        try:
            if client.cookies:
                client.cookies.set_cookie_header(request)
            return client.send(request, auth=auth or httpx.USE_CLIENT_DEFAULT)
        finally:
            self._idle.append(client)

    @contextmanager
    def exchange(self, ready: Outcome | None) -> Iterator[Exchange]:
        """For one call to litellm on this thread."""
        self._thread.exchange = Exchange(ready)
        try:
            yield self._thread.exchange
        finally:
            del self._thread.exchange

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        exchange = getattr(self._thread, "exchange", None) or Exchange(None)
        ready, exchange.ready = exchange.ready, None
        if isinstance(ready, httpx.HTTPError):
            raise ready
        if ready is None or _has_a_new_key(request, ready):
            ready = self.fetch(request, options.get("auth"))
        exchange.last = ready
        return ready


def _has_a_new_key(request: httpx.Request, earlier: httpx.Response) -> bool:
    """As when a token has expired, and litellm has got another."""
    return earlier.status_code in KEY_REFUSED and any(
        request.headers.get(name) != earlier.request.headers.get(name) for name in _KEY_HEADERS
    )
