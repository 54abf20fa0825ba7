"""Sending many requests at the price of a plain HTTP call.

litellm works out the provider, the parameters and the credentials afresh for every call, which
costs several times more CPU than the request itself. Where it is seen to pass the question on
unchanged, the request that it sent is the pattern for the next ones. Whatever is not a plain answer
goes back to litellm to be read, so there is one account of every fault.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import httpx
import orjson

from loopjudge.judge.llm.session import Outcome, Session

_QUESTION = ("messages", "response_format", "tools")

Arguments = dict[str, Any]


@dataclass(frozen=True)
class _Pattern:
    url: httpx.URL
    headers: httpx.Headers
    timeouts: dict[str, Any]
    body: Arguments

    @classmethod
    def of(cls, request: httpx.Request) -> Self:
        headers = request.headers.copy()
        for name in ("content-length", "cookie"):
            headers.pop(name, None)
        return cls(request.url, headers, request.extensions, orjson.loads(request.content))

    def request(self, question: Arguments) -> httpx.Request:
        body = orjson.dumps(self.body | question)
        return httpx.Request(
            "POST", self.url, headers=self.headers, content=body, extensions=self.timeouts
        )


class Shortcut:
    """Thread-safe. It sets `litellm.client_session` for good, so it is for the command line."""

    def __init__(self, litellm: ModuleType, session: Session) -> None:
        self._litellm, self._session = litellm, session
        self._patterns: dict[str, _Pattern] = {}

    @classmethod
    def open(cls, litellm: ModuleType) -> Self | None:
        """None if the session is someone else's, or a later litellm is arranged differently."""
        with suppress(ImportError, AttributeError):
            session = vars(litellm)["client_session"] = litellm.client_session or Session()
            if isinstance(session, Session):
                return cls(litellm, session)
        return None

    def complete(self, arguments: Arguments, through_litellm: Callable[[], Any]) -> Any:
        if any(message["role"] == "assistant" for message in arguments["messages"]):
            return through_litellm()  # it tidies the model's own message in a re-ask
        question = {name: arguments[name] for name in _QUESTION if name in arguments}
        kind = repr(arguments | dict.fromkeys(question))
        outcome = self._fetch(self._patterns[kind], question) if kind in self._patterns else None
        if reply := self._read(outcome):
            return reply
        with self._session.exchange(outcome) as exchange:
            reply = through_litellm()
        if exchange.last and (pattern := self._pattern_in(exchange.last, question, reply)):
            self._patterns[kind] = pattern
        return reply

    def _fetch(self, pattern: _Pattern, question: Arguments) -> Outcome:
        try:
            return self._session.fetch(pattern.request(question))
        except httpx.HTTPError as error:
            return error

    def _pattern_in(self, seen: httpx.Response, question: Arguments, reply: Any) -> _Pattern | None:
        """Only if litellm added nothing to the question, and nothing to the answer."""
        ours = self._read(seen)
        if ours and ours.choices == reply.choices and not seen.history:
            with suppress(ValueError):
                pattern = _Pattern.of(seen.request)
                if pattern.body | question == pattern.body:
                    return pattern
        return None

    def _read(self, outcome: Outcome | None) -> Any:
        """None for anything but a plain answer."""
        if isinstance(outcome, httpx.Response) and outcome.status_code == 200:
            with suppress(Exception):  # litellm raises a bare one for an error in the body
                return self._litellm.utils.convert_to_model_response_object(
                    orjson.loads(outcome.content), self._litellm.ModelResponse()
                )
        return None
