"""Shortening untrusted text, and making it safe to print."""

import re

# C0 and C1 controls but tab and newline, bidirectional overrides, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, one_line: bool = False) -> str:
    """The text with nothing in it that a terminal would act on."""
    if not text.isprintable():
        text = _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))
    return " ".join(text.split()) if one_line else text


def clip(text: str, limit: int) -> str:
    """At most `limit` characters. Both ends stay, since errors are often at the end."""
    if len(text) <= limit:
        return text
    tail = max(limit - 3, 0) // 3
    return f"{text[: max(limit - 3 - tail, 0)]} … {text[len(text) - tail :]}"


def excerpt(text: str, limit: int = 200) -> str:
    """A short, printable quotation on one line."""
    return clip(printable(clip(text, limit * 4), one_line=True), limit)
