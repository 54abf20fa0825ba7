"""The output and error files of a provider's batch, in the OpenAI Batch API's format."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from loopjudge.errors import InputError, JudgeError
from loopjudge.files.json_stream import json_records
from loopjudge.files.streams import naming, open_bytes
from loopjudge.files.tables import text_window
from loopjudge.judge.llm.faults import safe_detail
from loopjudge.readers.values import as_dict, dig


class ProviderOutput:
    """Results by custom_id. They wait in the scratch file `spool`, not in memory."""

    def __init__(self, paths: list[Path], spool: IO[bytes], tell: Callable[[str], None]) -> None:
        self._spool = spool
        self._offsets: dict[str, list[int]] = defaultdict(list)
        for path in paths:
            for result in _results_in(path, tell):
                self._offsets[result["custom_id"]].append(spool.seek(0, os.SEEK_END))
                spool.write(f"{json.dumps(result)}\n".encode())

    def __len__(self) -> int:
        return len(self._offsets)

    def results(self, custom_id: str) -> list[dict[str, Any]]:
        """There are several where a request was sent in more than one batch."""
        found = []
        for offset in self._offsets.get(custom_id, ()):
            self._spool.seek(offset)
            found.append(json.loads(self._spool.readline()))
        return found


def completion_in(result: dict[str, Any]) -> dict[str, Any]:
    """The chat completion, or a JudgeError that says why the provider gave none."""
    status = dig(result, "response", "status_code")
    error = result.get("error") or dig(result, "response", "body", "error")
    if not error and status in (200, None):
        return as_dict(dig(result, "response", "body"))
    cause = safe_detail(str(dig(error, "message") or error or "no reason given"))
    http = f" (HTTP {status})" if isinstance(status, int) else ""
    raise JudgeError(f"the provider's batch failed on this request{http}: {cause}")


def _results_in(path: Path, tell: Callable[[str], None]) -> Iterator[dict[str, Any]]:
    results, others, first_other = 0, 0, ""
    with naming(path), open_bytes(path) as stream:
        if not stream.peek(1):
            return  # the error file of a batch with no errors
        for record in json_records(text_window(stream)):
            result = as_dict(record.value)
            if isinstance(result.get("custom_id"), str) and result.keys() & {"response", "error"}:
                results += 1
                yield result
            else:
                others, first_other = others + 1, first_other or record.place
        if not results:
            raise InputError("not a batch's output: no line has a custom_id and a response")
    if others:
        tell(f"{path}: {others} unreadable lines were passed over, the first at {first_other}")
