"""Recognising a run's id after a person or a spreadsheet has handled it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from loopjudge.agreement.vocabulary import without_decimals

_EXTENSIONS = re.compile(r"(\.traj)?(\.jsonl?)?(\.gz)?\Z")


class KnownIds:
    def __init__(self, ids: Iterable[str]) -> None:
        self._exact = set(ids)
        uses = Counter(map(_plain, self._exact))
        self._by_plain = {plain: id for id in self._exact if uses[plain := _plain(id)] == 1}

    def __contains__(self, text: str) -> bool:
        return text in self._exact or _plain(text) in self._by_plain

    def resolve(self, written: Iterable[str]) -> dict[str, str]:
        """The run that each id in one sheet stands for; the id itself where there is none.

        A sheet that holds both `7` and `007` means two runs, so a loose match never takes a run
        that the sheet also names exactly.
        """
        texts = set(written)
        resolved = {}
        for text in texts:
            loose = None if text in self._exact else self._by_plain.get(_plain(text))
            resolved[text] = text if loose is None or loose in texts else loose
        return resolved


def _plain(id: str) -> str:
    id = without_decimals(unicodedata.normalize("NFC", id).strip().removeprefix("'"))
    return id.lstrip("0") or "0" if id.isdigit() else _EXTENSIONS.sub("", id)
