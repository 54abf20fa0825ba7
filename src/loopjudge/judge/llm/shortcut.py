"""Sending many requests at the price of a plain HTTP call.

litellm works out the provider, the parameters and the credentials afresh for every call, which
costs several times more CPU than the request itself. Where it is seen to pass the question on
unchanged, the request that it sent is the pattern for the next ones. Whatever is not a plain answer
goes back to litellm to be read, so there is one account of every fault.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import httpx
import orjson

_QUESTION = ("messages", "response_format", "tools")
_KEY_REFUSED = (401, 403)

Arguments = dict[str, Any]


class _Line(threading.local):
    """What one thread has on the wire."""

    client: httpx.Client | None = None
    last: httpx.Response | None = None
    unread: httpx.Response | httpx.HTTPError | None = None
    """What came of a direct request, to be given to litellm in place of a second one."""


class _Session(httpx.Client):
    """Takes what litellm sends through OpenAI's SDK. Each thread has a connection of its own."""

    def __init__(self) -> None:
        from litellm.llms.custom_httpx.http_handler import HTTPHandler

        self._new_handler = HTTPHandler  # it knows litellm's settings for TLS and proxies
        self.line = _Line()
        super().__init__(headers=HTTPHandler().client.headers, transport=httpx.BaseTransport())

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        line = self.line
        unread, line.unread = line.unread, None
        if isinstance(unread, httpx.HTTPError):
            raise unread
        line.client = line.client or self._new_handler().client
        line.last = unread or line.client.send(request, **options)
        return line.last


@dataclass(frozen=True)
class _Pattern:
    url: httpx.URL
    headers: httpx.Headers
    timeouts: dict[str, Any]
    body: Arguments

    @classmethod
    def of(cls, request: httpx.Request) -> Self:
        headers = request.headers.copy()
        del headers["content-length"]
        return cls(request.url, headers, request.extensions, orjson.loads(request.content))

    def request(self, question: Arguments) -> httpx.Request:
        body = orjson.dumps(self.body | question)
        return httpx.Request(
            "POST", self.url, headers=self.headers, content=body, extensions=self.timeouts
        )


class Shortcut:
    """Thread-safe. It sets `litellm.client_session` for good, so it is for the command line."""

    def __init__(self, litellm: ModuleType, session: _Session) -> None:
        self._litellm, self._session = litellm, session
        self._patterns: dict[str, _Pattern] = {}

    @classmethod
    def open(cls, litellm: ModuleType) -> Self | None:
        """None if the session is someone else's, or a later litellm is arranged differently."""
        with suppress(ImportError, AttributeError):
            session = vars(litellm)["client_session"] = litellm.client_session or _Session()
            if isinstance(session, _Session):
                return cls(litellm, session)
        return None

    def complete(self, arguments: Arguments, through_litellm: Callable[[], Any]) -> Any:
        if any(message["role"] == "assistant" for message in arguments["messages"]):
            return through_litellm()  # it tidies the model's own message in a re-ask
        question = {name: arguments[name] for name in _QUESTION if name in arguments}
        kind = repr(arguments | dict.fromkeys(question))
        line = self._session.line
        try:
            if (pattern := self._patterns.get(kind)) and (reply := self._ask(pattern, question)):
                return reply
            reply = through_litellm()
            if line.last and (pattern := self._pattern_in(line.last, question, reply)):
                self._patterns[kind] = pattern
            return reply
        finally:
            line.last = line.unread = None

    def _ask(self, pattern: _Pattern, question: Arguments) -> Any:
        """The answer. If there is none, what came instead is left for litellm."""
        line = self._session.line
        try:
            response = self._session.send(pattern.request(question))
        except httpx.HTTPError as error:
            line.unread = error
            return None
        if response.status_code in _KEY_REFUSED:
            self._patterns.clear()  # a token may have expired, and litellm can get another
            return None
        reply = self._read(response)
        line.unread = None if reply else response
        return reply

    def _pattern_in(self, seen: httpx.Response, question: Arguments, reply: Any) -> _Pattern | None:
        """Only if litellm added nothing to the question, and nothing to the answer."""
        ours = self._read(seen)
        if ours and ours.choices == reply.choices and not seen.history:
            with suppress(ValueError, KeyError):
                pattern = _Pattern.of(seen.request)
                if pattern.body | question == pattern.body:
                    return pattern
        return None

    def _read(self, response: httpx.Response) -> Any:
        if response.status_code == 200:
            with suppress(Exception):  # litellm raises a bare one for an error in the body
                return self._litellm.utils.convert_to_model_response_object(
                    orjson.loads(response.content), self._litellm.ModelResponse()
                )
        return None
