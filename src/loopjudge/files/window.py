"""A moving view of a long text, which holds no more than the record being read."""

import re
from collections.abc import Iterator

from loopjudge.files.limits import MAX_RUN_SIZE, RunBudget, too_large

# Byte order marks turn up inside files that were joined, and zeros where a crash left a hole.
_SPACE = re.compile(r"[ \t\r\n\ufeff\x00\x1a\x1e]*")
_LINE_END = re.compile(r"\r\n?")


class TextWindow:
    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self._budget = RunBudget()
        self.text = ""
        self.position = 0
        self.line = 1
        self.held = False
        """While set, all that is taken counts as one run."""

    @property
    def available(self) -> int:
        return len(self.text) - self.position

    def fill(self, size: int) -> bool:
        """Hold at least `size` characters ahead. False if the text ends before that."""
        if (available := self.available) >= size:
            return True
        parts = []
        for block in self._blocks:
            parts.append(block)
            if (available := available + len(block)) >= size:
                break
        if parts:
            self.text, self.position = "".join([self.text[self.position :], *parts]), 0
        return available >= size

    def grow(self) -> bool:
        """Look further ahead, by enough to keep rescanning linear. False at the end."""
        if (before := self.available) > MAX_RUN_SIZE:
            raise too_large()
        self.fill(min(before * 4, MAX_RUN_SIZE) + 1)
        return self.available > before

    def take(self, end: int) -> str:
        taken = self.text[self.position : end]
        self.position = end
        self.line += taken.count("\n")
        if self.held:
            self._budget.spend(taken, records=bool(taken.strip(" \n\t,:[")))
        return taken

    def take_line(self) -> str:
        """Up to and including the next newline. Empty at the end."""
        while (end := self.text.find("\n", self.position)) < 0:
            if not self.grow():
                return self.take(len(self.text))
        return self.take(end + 1)

    def skip_space(self) -> str:
        """Returns the next character without taking it, or nothing at the end."""
        skipped = 0
        while True:
            space = _SPACE.match(self.text, self.position)
            skipped += len(self.take(space.end())) if space else 0
            if skipped > MAX_RUN_SIZE:
                raise too_large()
            if self.fill(1) and not (space and space.end() == len(space.string)):
                return self.text[self.position]
            if not self.available:
                return ""

    def rest(self) -> str:
        if self.fill(MAX_RUN_SIZE + 1):
            raise too_large()
        return self.take(len(self.text))


def plain_newlines(blocks: Iterator[str]) -> Iterator[str]:
    """Windows and old Mac line ends become newlines, also where a block ends between CR and LF."""
    after_return = False
    for block in blocks:
        text = block.removeprefix("\n") if after_return else block
        after_return = block.endswith("\r")
        yield _LINE_END.sub("\n", text) if "\r" in text else text
