"""Runs the real Claude Code offline: a scripted Anthropic API on loopback, and a scratch home."""

import json
import os
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Reply = str | list[tuple[str, dict[str, Any]]]
"""A final answer, or the tool calls of one turn."""


@contextmanager
def offline_claude(model: Callable[[dict[str, Any]], Reply], home: str) -> Iterator[dict[str, str]]:
    """Serve `model`, and yield the whole environment that Claude Code should run in."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if not request.get("stream"):
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            for event in _events(model(request), request["model"]):
                self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield {
                "PATH": os.environ["PATH"],
                "HOME": home,
                "TMPDIR": home,
                "CLAUDE_CONFIG_DIR": os.path.join(home, ".claude"),
                "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
                "ANTHROPIC_API_KEY": "not-a-key",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            }
        finally:
            server.shutdown()


def _events(reply: Reply, model: str) -> Iterator[dict[str, Any]]:
    usage = {"input_tokens": 90, "output_tokens": 1}
    message = {"id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "model": model, "usage": usage}
    yield {"type": "message_start", "message": message | {"type": "message", "content": []}}
    for index, (block, delta) in enumerate(_blocks(reply)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "end_turn" if isinstance(reply, str) else "tool_use"
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": reason},
        "usage": {"output_tokens": 10},
    }
    yield {"type": "message_stop"}


def _blocks(reply: Reply) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    if isinstance(reply, str):
        yield {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
        return
    for tool, args in reply:
        block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": tool, "input": {}}
        yield block, {"type": "input_json_delta", "partial_json": json.dumps(args)}
