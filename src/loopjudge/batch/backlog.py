"""The screened runs that wait for the model."""

import threading
from collections import deque

from loopjudge.batch.screening import Question

_MOST_BYTES = 64 << 20
_BYTES_BESIDE_A_CASE = 64 << 10  # a request and a row, generously


class Backlog:
    """A queue bounded by memory. Screening goes on while litellm loads or the model is slow, and
    the requests later draw on that head start."""

    def __init__(self) -> None:
        self._questions: deque[Question] = deque()
        self._bytes = 0
        self._closed = False
        lock = threading.Lock()
        self._has_room, self._has_work = threading.Condition(lock), threading.Condition(lock)

    def put(self, question: Question) -> None:
        with self._has_room:
            self._has_room.wait_for(lambda: self._bytes < _MOST_BYTES)
            self._questions.append(question)
            self._bytes += _size(question)
            self._has_work.notify()

    def take(self) -> Question | None:
        """None once it is closed and empty."""
        with self._has_work:
            self._has_work.wait_for(lambda: self._questions or self._closed)
            if not self._questions:
                return None
            question = self._questions.popleft()
            self._bytes -= _size(question)
            self._has_room.notify()
            return question

    def close(self) -> None:
        with self._has_work:
            self._closed = True
            self._has_work.notify_all()


def _size(question: Question) -> int:
    return len(question.packed_case) + _BYTES_BESIDE_A_CASE
