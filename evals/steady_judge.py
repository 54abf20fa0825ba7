"""A scripted judge on loopback that answers after a fixed time, and takes almost no CPU.

The tests' server has a thread for each request. On a small machine that takes time from the job
that is being measured, and a burst of requests waits for longer than the stated latency.
"""

import asyncio
import functools
import json
import re
import threading
import time
from typing import Self

from tests.support.llm_server import MODEL, answer

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_CANDIDATE = re.compile(rb"\\n(Candidate [A-Z]:)")


@functools.cache
def _reply(candidates: tuple[bytes, ...]) -> bytes:
    messages = [{"role": "user", "content": b"\n".join(candidates).decode()}]
    body = json.dumps(answer()({"model": MODEL, "messages": messages}).body).encode()
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    return head % len(body) + body


class SteadyJudge:
    def __init__(self, latency: float) -> None:
        self.arrivals: list[float] = []
        self.last_answer = 0.0
        self.most_at_once = 0
        self._latency, self._at_once = latency, 0
        self._loop = asyncio.new_event_loop()
        listening = asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024)
        self._server = self._loop.run_until_complete(listening)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._server.close)
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while length := _LENGTH.search(await reader.readuntil(b"\r\n\r\n")):
                body = await reader.readexactly(int(length[1]))
                self.arrivals.append(time.perf_counter())
                self._at_once += 1
                self.most_at_once = max(self.most_at_once, self._at_once)
                await asyncio.sleep(self._latency)
                self._at_once -= 1
                writer.write(_reply(tuple(_CANDIDATE.findall(body))))
                self.last_answer = time.perf_counter()
        except (asyncio.IncompleteReadError, ConnectionError):
            pass  # the job has ended
        finally:
            writer.close()
