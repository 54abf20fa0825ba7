"""Hook events carry no token counts, so they are read from the growing end of the transcript."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopjudge.readers.values import tokens_of

_MOST_BYTES_A_READ = 16_000_000


@dataclass
class TranscriptPlace:
    offset: int | None = None
    message_id: str = ""
    message_tokens: int = 0

    def advance(self, event: Mapping[str, Any]) -> int:
        """The tokens of the messages written since the last call."""
        try:
            lines = self._new_lines(event)
        except (OSError, ValueError):
            return 0
        return sum(self._new_tokens(line) for line in lines if b'"usage"' in line)

    def _new_lines(self, event: Mapping[str, Any]) -> list[bytes]:
        path = Path(str(event.get("transcript_path")))
        if agent_id := str(event.get("agent_id") or ""):
            if not agent_id.isalnum():
                return []
            path = path.with_suffix("") / "subagents" / f"agent-{agent_id}.jsonl"
        size = path.stat().st_size if path.is_file() else 0
        if self.offset is None:  # what a resumed session spent earlier is not counted
            self.offset = 0 if agent_id else size
        if size <= self.offset:
            return []
        start = max(self.offset, size - _MOST_BYTES_A_READ)
        with path.open("rb") as file:
            file.seek(start)
            *lines, unfinished = file.read(size - start).split(b"\n")
        self.offset = size - len(unfinished)
        return lines

    def _new_tokens(self, line: bytes) -> int:
        try:
            message = json.loads(line)["message"]
            message_id = str(message["id"])[:100]
            total = tokens_of(message["usage"]) or 0
        except (ValueError, LookupError, TypeError, RecursionError):
            return 0
        # Each content block of a message has a line of its own, which repeats the usage.
        counted = self.message_tokens if message_id == self.message_id else 0
        self.message_id, self.message_tokens = message_id, max(total, counted)
        return self.message_tokens - counted
